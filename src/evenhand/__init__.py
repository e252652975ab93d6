"""Teach an image classifier new classes without the old training set."""

from evenhand.errors import EvenhandError, EvenhandWarning

__all__ = ["EvenhandError", "EvenhandWarning"]
