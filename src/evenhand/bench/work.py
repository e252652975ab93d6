"""The work in a case's plans, counted with no data at hand, and the same on any machine.

Its unit is a pass: one image forwards through one backbone.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from evenhand.bench.case import Case
from evenhand.core import MODEL, TEACHER, Task, Train
from evenhand.data.examples import Examples
from evenhand.nets.backbone import Backbone, Style
from evenhand.nets.backbones import blank_backbone, create_backbone, is_published, opening
from evenhand.parts.edits import Snapshot
from evenhand.parts.expansion import AddBackbone
from evenhand.parts.memory import Remember
from evenhand.parts.tuning import AddPrompts

GRADIENT = 3  # forwards and backwards


def operations(case: Case, per_class: int) -> int:
    """The backbones' floating-point operations in training. A frozen one sees each image once."""
    recipe = case.strategy.recipe
    passes = sum(passes for *_, passes in training(case, per_class))
    if recipe.unfreeze == 0:
        passes += per_class * case.protocol.classes * passes_per_image(case)
    return passes * _operations_per_pass(recipe.backbone, recipe.image_size)


def passes_per_image(case: Case) -> int:
    """A backbone with prompts first runs without them, to choose some."""
    _, first = next(case.plans())
    return 1 + any(isinstance(stage, AddPrompts) for stage in first)


def training(case: Case, per_class: int) -> Iterator[tuple[Task, Train, int]]:
    """Each stage with its passes, for classes of `per_class` images. A head alone takes none."""
    backbones = {MODEL: 1}  # the passes that each network's features take
    for task, plan in case.plans(per_class):
        backbones[TEACHER], exemplars = backbones[MODEL], task.exemplars
        for stage in plan:
            if isinstance(stage, AddBackbone | AddPrompts):
                backbones[MODEL] += 1
            elif isinstance(stage, Snapshot):
                backbones[stage.name] = backbones[stage.of]
            elif isinstance(stage, Remember):
                exemplars = tuple(min(count, stage.quota or count) for count in task.counts)
            elif isinstance(stage, Train) and stage.schedule.unfreeze == 0:
                yield task, stage, 0
            elif isinstance(stage, Train):
                student = (GRADIENT + backbones[MODEL] - 1) * stage.gradient.passes
                teacher = backbones[stage.teacher] * stage.needs_teacher
                each = (student + teacher) * stage.views.copies + stage.views.extra_inputs
                yield task, stage, each * _shown(stage, task, exemplars)


def _shown(stage: Train, task: Task, exemplars: Sequence[int]) -> int:
    data, memory = _stand_ins(task.images), _stand_ins(exemplars)
    fresh = torch.tensor(task.fresh)[stage.pool(data, memory).labels]
    return stage.sampler(fresh, stage.schedule).numel() * stage.schedule.epochs


def _stand_ins(counts: Sequence[int]) -> Examples:
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return Examples(labels, torch.arange(len(labels)))


@cache
@torch.no_grad()
def _operations_per_pass(name: str, image_size: int | None) -> int:
    backbone: Backbone
    if is_published(name):  # its weights are not needed
        with opening(name):
            backbone, *_ = blank_backbone(name, image_size)
    else:
        backbone = create_backbone(name, Style(), image_size)
    size = backbone.preprocessing.size
    # The counter has no formula for the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        backbone.eval()(torch.zeros(1, 3, size, size))
    return counter.get_total_flops()
