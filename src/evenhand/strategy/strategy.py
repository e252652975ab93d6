"""Every setting of a model, resolved and checked."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from evenhand.config import Recipe
from evenhand.config.overrides import Overrides, flatten, section
from evenhand.core import Edit, Method, Plan, Plugin, Task
from evenhand.core.checks import doubts, objections
from evenhand.errors import EvenhandWarning, SettingsError, unknown
from evenhand.nets.backbone import Backbone
from evenhand.nets.backbones import BUILT_IN, is_pretrained
from evenhand.strategy import defaults
from evenhand.strategy.registry import METHODS, PLUGINS
from evenhand.strategy.spec import Spec

FIXED = ("backbone", "image_size", "crop_pct", "mean", "std", "feature_norm", "features")


@dataclass(frozen=True)
class Strategy:
    spec: Spec
    method: Method
    plugins: tuple[Plugin, ...]
    recipe: Recipe
    seed: int = 0

    @classmethod
    def create(cls, *layers: Overrides) -> "Strategy":
        """The defaults under each of `layers` in turn."""
        given = {key: value for layer in layers for key, value in layer.items()}
        spec = Spec.parse(given["spec"] if "spec" in given else defaults._spec_for(given))
        method, backbone = METHODS[spec.method](), given.get("recipe.backbone", defaults.BACKBONE)
        recipe = defaults.recipe_for(
            str(backbone),
            method.keeps_exemplars,
            given.get("recipe.optimiser"),
            method.pretrained_recipe,
        )
        if spec.method == defaults._FROZEN_SPEC and is_pretrained(str(backbone)):
            recipe = recipe.but(features="stages")
        plugins = tuple(PLUGINS[name]() for name in spec.plugins)
        strategy = cls(spec, method, plugins, recipe)
        for layer in layers:
            strategy = strategy._under(layer)
        strategy._check()
        return strategy

    @classmethod
    def restore(cls, settings: Mapping[str, Any]) -> "Strategy":
        """From what `settings` once returned."""
        spec = Spec.parse(settings["spec"])
        return cls(
            spec,
            METHODS[spec.method].parse(settings["method"], "method"),
            tuple(PLUGINS[name].parse(settings[name], name) for name in spec.plugins),
            Recipe.parse(settings["recipe"], "recipe"),
            settings["seed"],
        )

    def settings(self) -> dict[str, Any]:
        """As JSON, under the names that `--set` takes."""
        groups = {"recipe": self.recipe, "method": self.method} | {p.name: p for p in self.plugins}
        tables = {name: group.model_dump(mode="json") for name, group in groups.items()}
        return {"spec": self.spec.text, "seed": self.seed, **tables}

    def updated(self, *layers: Overrides, learned: bool = True) -> "Strategy":
        """The settings of an existing model under `layers`."""
        strategy = start = self._trained_if_asked(
            {k: v for layer in layers for k, v in layer.items()}, learned
        )
        for layer in layers:
            if Spec.parse(layer.get("spec", start.spec.text)) != start.spec:
                raise _fixed("method", self.spec.text, layer["spec"])
            strategy = strategy._under(layer)
        before, after = flatten(start.settings()), flatten(strategy.settings())
        fixed = [*(f"recipe.{n}" for n in FIXED), *(f"method.{n}" for n in start.method.fixed)]
        if not learned:  # all that is decided is which kind of backbone the defaults are for
            kinds = {is_pretrained(each.recipe.backbone) for each in (self, strategy)}
            fixed = ["recipe.backbone"] if len(kinds) > 1 else []
        for key in fixed:
            if before[key] != after[key]:
                raise _fixed(key, before[key], after[key])
        if strategy != self:
            strategy._check()
        return strategy

    def with_backbone_defaults(self, backbone: Backbone) -> "Strategy":
        """With the values that the recipe left to the backbone filled in."""
        view = backbone.preprocessing
        scale = self.recipe.backbone_lr_scale or defaults.backbone_lr_scale(backbone)
        own = {"image_size": view.size, "mean": view.mean, "std": view.std}
        return replace(self, recipe=self.recipe.but(**own, backbone_lr_scale=scale))

    def check_backbone(self, backbone: Backbone) -> None:
        """Refuse a backbone that an edit of the first task cannot work on."""
        with torch.random.fork_rng([]):
            for stage in self.plan(self._trial_tasks()[0]):
                if isinstance(stage, Edit):
                    stage.check(backbone)

    @property
    def set_aside(self) -> int:
        return max((plugin.set_aside for plugin in self.plugins), default=0)

    def task(
        self, boundaries: Sequence[int], images: Sequence[int], exemplars: Sequence[int]
    ) -> Task:
        return Task(self.recipe, tuple(boundaries), tuple(images), tuple(exemplars), self.set_aside)

    def plan(self, task: Task) -> Plan:
        plan: Plan = list(self.method.plan(task))
        for plugin in sorted(self.plugins, key=lambda plugin: plugin.last):
            plan = plugin.rewrite(plan, task)
        for objection in objections(plan, task):
            raise SettingsError(f"{self.spec} cannot run: {objection}.")
        return plan

    @property
    def _is_pretrained(self) -> bool:
        """Like `is_pretrained`, but the backbone's folder may be gone by now."""
        return self.recipe.backbone not in BUILT_IN

    def _trained_if_asked(self, given: Overrides, learned: bool) -> "Strategy":
        """The default model goes on as NeCa, from its exemplars, once a setting needs that."""
        if self.spec.text != defaults._FROZEN_SPEC or self.recipe.unfreeze != 0:
            return self
        spec = Spec.parse(given["spec"]) if "spec" in given else None
        idle = defaults._of_a_schedule(given)
        causes = [*defaults._needing_neca(given), *(() if learned else idle)]
        if self.method.keeps_exemplars and (spec.text == defaults.SPEC if spec else causes):
            if learned:
                cause = causes[0] if causes else "--method neca"
                warnings.warn(
                    f"lda trains nothing, so for {cause} this model goes on as neca. To undo that, "
                    "roll back.",
                    EvenhandWarning,
                    stacklevel=2,
                )
            recipe = self.recipe if learned else self.recipe.but(features="last")
            neca = Spec.parse(defaults.SPEC)
            return replace(self, spec=neca, method=METHODS[neca.method](), recipe=recipe)
        if learned and "recipe.unfreeze" in causes:
            raise SettingsError(
                "lda trains nothing after its first task, so it cannot unfreeze the backbone. "
                "A model that keeps images can go on with --method neca; otherwise start a new one."
            )
        if idle:
            warnings.warn(
                f"lda trains nothing, so {idle[0]} has no effect.", EvenhandWarning, stacklevel=2
            )
        return self

    def _under(self, overrides: Overrides) -> "Strategy":
        known = self.spec.setting_keys()
        for key in overrides:
            if key == "method":
                raise SettingsError('Among settings the method is `spec`, as in spec = "ucir+ito".')
            if key not in known:
                raise SettingsError(f"{unknown('setting', key, known)} The method is {self.spec}.")
        seed = overrides.get("seed", self.seed)
        if type(seed) is not int or seed < 0:
            raise SettingsError(f"Bad seed = {seed!r}. Give a whole number, 0 or more.")
        return replace(
            self,
            method=self.method.updated(section(overrides, "method"), "method"),
            plugins=tuple(p.updated(section(overrides, p.name), p.name) for p in self.plugins),
            recipe=self.recipe.updated(section(overrides, "recipe"), "recipe"),
            seed=seed,
        )

    def _trial_tasks(self) -> list[Task]:
        kept = 10 if self.method.keeps_exemplars else 0
        recipe = self.recipe.but(memory=None, memory_per_class=10 + self.set_aside)
        return [
            Task(recipe, boundaries=(), images=(99, 99), exemplars=(0, 0)),
            Task(recipe, boundaries=(2,), images=(0, 0, 99, 99), exemplars=(kept, kept, 0, 0)),
        ]

    def _check(self) -> None:
        """Plan two tasks, so that a bad pair shows before the first one has cost any work."""
        tasks = self._trial_tasks()
        plans = [self.plan(task) for task in tasks]
        for plugin in self.plugins:
            others = tuple(other for other in self.plugins if other is not plugin)
            if plans == [replace(self, plugins=others).plan(task) for task in tasks]:
                raise SettingsError(
                    f"{self.spec} cannot run: {self.method.name} has no training stage for "
                    f"{plugin.name} to change. Leave the plug-in out."
                )
        for doubt in doubts(plans[-1]):
            warnings.warn(f"In {self.spec}, {doubt}.", EvenhandWarning, stacklevel=2)


def _fixed(name: str, before: object, after: object) -> SettingsError:
    return SettingsError(
        f"This model's {name} was fixed as {before} and cannot become {after}. "
        "Leave that setting out, or start a new model."
    )
