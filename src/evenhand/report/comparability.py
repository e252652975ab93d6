"""Whether runs can fairly stand side by side."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

from evenhand.bench.own_data import some
from evenhand.bench.results import Result, Results, trains, trial_plans
from evenhand.core.plan import Plan, Train, trains_backbone
from evenhand.parts.memory import Remember
from evenhand.strategy import Strategy


def differences(results: Results) -> Iterator[str]:
    found = [(case, _aspects(run)) for case, runs in results.items() for run in runs]
    for aspect in found[0][1]:
        sides = defaultdict[str, list[str]](list)
        for case, value in dict.fromkeys((case, aspects[aspect]) for case, aspects in found):
            sides[value].append(case)
        if len(listed := [f"{side} in {some(cases)}" for side, cases in sides.items() if side]) > 1:
            yield f"These runs differ in {aspect}: {'; '.join(listed)}."


def _aspects(run: Result) -> dict[str, str]:
    """What the method really does counts, and not what its recipe says. "" does not apply."""
    config = run["config"]
    recipe, plans = config["recipe"], trial_plans(config)
    augmented = recipe["unfreeze"] != 0 or any(map(trains_backbone, plans))
    return {
        "data": _data(config["data"], config["protocol"]),
        "class order or tasks": _order(run),
        "memory": _memory(config, plans),
        "backbone": _backbone(recipe),
        "epochs": _epochs(recipe, plans) if trains(plans) else "",
        "augmentation": " + ".join(sorted(recipe["augment"]) if augmented else ()) or "none",
        "precision": config["runtime"]["precision"],
    }


def _data(data: Mapping[str, Any], protocol: Mapping[str, Any]) -> str:
    scored = "validation" if protocol["validation"] else "test"
    return (
        f"{protocol['dataset']} with {data['train_images']:,} training and "
        f"{data['test_images']:,} {scored} images (digest {data['sha256'][:6]})"
    )


def _order(run: Result) -> str:
    tasks = run["classes"]
    if run["config"]["protocol"]["order"] == "seed":  # which classes they are is part of the data
        sizes = ", ".join(dict.fromkeys(str(len(task)) for task in tasks))
        return f"{len(tasks)} tasks of {sizes} classes, in an order for each seed"
    digest = sha256(repr([sorted(task) for task in tasks]).encode()).hexdigest()[:6]
    return f"{sum(map(len, tasks))} classes in {len(tasks)} tasks (digest {digest})"


def _memory(config: Mapping[str, Any], plans: list[Plan]) -> str:
    if plans and not Strategy.restore(config).method.keeps_exemplars:
        return "no exemplars"
    if any(isinstance(each, Remember) and each.quota is None for plan in plans for each in plan):
        return "every image"
    total, per_class = config["recipe"]["memory"], config["recipe"]["memory_per_class"]
    return f"{total} in all" if total else f"{per_class} a class"


def _backbone(recipe: Mapping[str, Any]) -> str:
    size = f" at {recipe['image_size']} px" if recipe["image_size"] else ""
    whole = " on the whole picture" if recipe.get("whole_picture") else ""
    crop = f" with crop_pct {recipe['crop_pct']:g}" if recipe.get("crop_pct") else whole
    frozen = "" if recipe["unfreeze"] == "all" else f" with {recipe['unfreeze']} blocks training"
    stages = " (features from its stages)" if recipe.get("features") == "stages" else ""
    return f"{recipe['backbone']}{size}{crop}{stages}{frozen}"


def _epochs(recipe: Mapping[str, Any], plans: list[Plan]) -> str:
    first = recipe["first"]["epochs"] or recipe["epochs"]
    trained = (s for plan in plans[1:] for s in plan if isinstance(s, Train))
    later = next((s.schedule.epochs for s in trained if s.role == "main"), recipe["epochs"])
    text = f"{later} a task" if first == later else f"{first} first and then {later} a task"
    return text + (f", with at least {recipe['min_steps']:,} steps" if recipe["min_steps"] else "")
