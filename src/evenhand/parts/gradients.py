"""Gradient rules other than the plain one."""

from evenhand.core import GradientRule, Plan, Train
from evenhand.core.plan import rewrite_main
from evenhand.errors import SettingsError


def with_gradient(plan: Plan, rule: GradientRule) -> Plan:
    """`plan` with `rule` in its main stage."""

    def change(main: Train) -> Train:
        if main.gradient != GradientRule():
            raise SettingsError(
                "Two plug-ins each say how to take the gradient, as wc and noise do. Keep one."
            )
        return main.but(gradient=rule)

    return rewrite_main(plan, change)
