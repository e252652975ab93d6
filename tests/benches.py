"""`evenhand bench` and `evenhand report`, in this process and at a size that takes no time."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

from tiny_methods import tiny

from evenhand.cli.app import app

RESULTS = Path(__file__).parents[1] / "results"
SMALL = {
    "protocol.classes": 4,
    "protocol.first": 2,
    "protocol.increment": 2,
    "protocol.train_per_class": 8,
    "protocol.test_per_class": 5,
    "recipe.image_size": 8,
    "recipe.epochs": 2,
    "recipe.batch_size": 16,
    "recipe.memory": 8,
}


def evenhand(*words, **settings):
    """What it prints. `a__b=1` stands for `--set a.b=1`."""
    flags = [f"--set={k.replace('__', '.')}={json.dumps(v)}" for k, v in settings.items()]
    with redirect_stdout(io.StringIO()) as printed:
        app([*map(str, words), *flags], standalone_mode=False)
    return printed.getvalue()


def bench(out, methods="neca", *words, preset="demo", **settings):
    """The first method's result at seed 0. The test needs the fixture `own_registry`."""
    flags = [f"--method={name}" for name in methods.split()]
    given = SMALL | (tiny() if preset == "demo" else {})
    given |= {key.replace("__", "."): value for key, value in settings.items()}
    evenhand("bench", preset, "--out", out, "--device=cpu", *flags, *words, **given)
    return result(out, methods.split()[0])


def result(out, case, seed=0):
    return json.loads((out / case / f"seed-{seed}" / "result.json").read_bytes())


def weights(out, spec):
    return {file.name for file in (out / spec / "seed-0" / "model" / "tensors").iterdir()}


def save(out, case, run, name="result.json"):
    (home := out / case / f"seed-{run['config']['seed']}").mkdir(parents=True, exist_ok=True)
    (home / name).write_text(json.dumps(run))
    return home
