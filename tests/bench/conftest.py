from dataclasses import dataclass

import pytest

from evenhand import register
from evenhand.extend import GradientRule, Plugin, rewrite_main


@pytest.fixture
def steps(own_registry):
    """Grows by one with each step of a method `+counted`, and interrupts at `steps.limit`."""

    class Steps(list):
        limit = None

    taken = Steps()

    @dataclass(frozen=True)
    class Count(GradientRule):
        def __call__(self, backward, network):
            if len(taken) == taken.limit:
                raise KeyboardInterrupt
            taken.append(None)
            return backward()

    @register
    class Counted(Plugin):
        name = "counted"

        def rewrite(self, plan, task):
            return rewrite_main(plan, lambda main: main.but(gradient=Count()))

    return taken
