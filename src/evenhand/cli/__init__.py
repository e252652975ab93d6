"""The `evenhand` command. Commands import torch when they run, so that `--help` need not wait."""

from evenhand.cli.app import main

__all__ = ["main"]
