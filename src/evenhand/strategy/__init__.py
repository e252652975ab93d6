"""From names and settings to something that makes plans."""

from evenhand.strategy.registry import register
from evenhand.strategy.spec import Spec
from evenhand.strategy.strategy import Strategy

__all__ = ["Spec", "Strategy", "register"]
