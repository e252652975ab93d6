"""Images and labels: reading them, holding them, and choosing among them."""
