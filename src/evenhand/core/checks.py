"""What makes a plan meaningless or doubtful. Both are found before any work."""

from collections.abc import Iterator

from evenhand.core.plan import Plan, Train
from evenhand.core.task import Task
from evenhand.errors import SettingsError


def objections(plan: Plan, task: Task) -> Iterator[str]:
    """Reasons why the plan cannot run, each with a way out."""
    for stage in _rebalanced(plan):
        if 0 in task.counts:
            yield (
                "calibration weighs each old class by its exemplars, and this method keeps none. "
                "Use the plug-in wc alone, or a method with a memory such as er"
            )
        if stage.loss.softmax == "none":
            yield (
                "calibration shifts a softmax over the classes, and this method's loss has none. "
                "Use the plug-in wc alone"
            )


def doubts(plan: Plan) -> Iterator[str]:
    """Reasons why the plan, though it runs, is probably not what was meant."""
    for stage in _rebalanced(plan):
        if sum(adjustment.rebalances for adjustment in stage.adjustments) > 1:
            yield (
                "the imbalance is corrected twice, which favours the old classes. "
                "Keep one correction; neca+wc is the natural pair of the two papers"
            )
        if stage.loss.softmax == "groups" and any(part.additive for part in stage.adjustments):
            yield (
                "old and new classes have separate softmaxes, so an offset common to the old ones "
                "cancels. Use mfc or wc"
            )


def require_softmax(plan: Plan, plugin: str) -> None:
    for stage in plan:
        if isinstance(stage, Train) and stage.role == "main" and stage.loss.softmax == "none":
            raise SettingsError(
                f"The plug-in {plugin} works on a softmax over the classes, and this method's loss "
                "has none. Use it on a method such as ucir."
            )


def _rebalanced(plan: Plan) -> Iterator[Train]:
    for stage in plan:
        if isinstance(stage, Train) and any(part.rebalances for part in stage.adjustments):
            yield stage
