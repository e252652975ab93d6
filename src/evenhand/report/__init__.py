"""Pages that stand alone: one that compares a benchmark's runs, and one about a model."""
