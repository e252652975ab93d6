"""Runs plans. This is the only code that differentiates, and it knows no method."""

from evenhand.engine.engine import Engine
from evenhand.engine.hardware import Hardware
from evenhand.engine.world import World

__all__ = ["Engine", "Hardware", "World"]
