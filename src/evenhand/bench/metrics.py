"""The field's measures, from the evaluation after each task. Accuracies are percentages."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from statistics import fmean
from typing import Any

from evenhand.evaluation.evaluation import Evaluation

Record = dict[str, Any]  # of the test after one task: each class's `images` and `correct` ones


def readouts(records: Sequence[Record]) -> dict[str, dict[str, Any]]:
    """Each read-out's measures. In the first task, no other network stands beside the model."""
    return {
        name: _measures(
            [Evaluation(r["images"], r["correct"].get(name, r["correct"]["cnn"])) for r in records]
        )
        for name in records[-1]["correct"]
    }


def _measures(evaluations: Sequence[Evaluation]) -> dict[str, Any]:
    """A measure that needs two tasks is None with one."""
    seen = [set[str](), *(set(evaluation.images) for evaluation in evaluations)]
    tasks = [list(now - before) for before, now in pairwise(seen)]
    accuracy = [evaluation.accuracy for evaluation in evaluations]
    # matrix[t][j] is the accuracy on task j's classes after task t.
    matrix = [
        [evaluation.accuracy_on(classes) or 0.0 for classes in tasks[: t + 1]]
        for t, evaluation in enumerate(evaluations)
    ]
    old = [evaluation.accuracy_on(list(seen[t])) for t, evaluation in enumerate(evaluations)]
    *earlier, last = matrix
    fallen = [max(row[j] for row in earlier[j:]) - last[j] for j in range(len(earlier))]
    changed = [last[j] - row[j] for j, row in enumerate(earlier)]
    return {
        "accuracy": accuracy,
        "last": accuracy[-1],
        "average": fmean(accuracy),
        "old": old[-1],
        "new": last[-1],
        "forgetting": fmean(fallen) if earlier else None,
        "backward_transfer": fmean(changed) if earlier else None,
        "old_by_task": old,
        "new_by_task": [row[-1] for row in matrix],
        "matrix": matrix,
    }


def diagnostics(evaluation: Evaluation, classes: Sequence[str]) -> dict[str, Any]:
    """Of the last model, whose `classes` give the order of every list."""
    assert evaluation.diagnosis is not None
    place = {name: number for number, name in enumerate(classes)}
    rows = [{place[name]: evaluation.correct.get(name, 0)} for name in classes]
    for each in evaluation.confusions:
        rows[place[each.label]][place[each.predicted]] = each.count
    return {
        "classes": list(classes),
        "calibration_error": evaluation.calibration_error,
        **asdict(evaluation.diagnosis),
        "confusion": rows,
    }


def gap(old_by_task: Sequence[float], new_by_task: Sequence[float]) -> float | None:
    """The mean of |old − new| after tasks 2, 4, 6 and so on, as in NeCa's Table 7."""
    gaps = [abs(old - new) for old, new in zip(old_by_task[1::2], new_by_task[1::2], strict=True)]
    return fmean(gaps) if gaps else None
