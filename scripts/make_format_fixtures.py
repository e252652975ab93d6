"""Save small models and a result in the current format. Run it once, when the format is new."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from evenhand import Learner
from evenhand.store.manifest import FORMAT
from evenhand.testing import swatches

ROOT = Path(__file__).parents[1]
# Between them, every kind of network, head and extra tensor.
MODELS: dict[str, dict[str, object]] = {
    "neca": {"recipe.backbone": "resnet14", "recipe.image_size": 8, "recipe.unfreeze": 0},
    "bic": {},
    "der": {"recipe.unfreeze": 1, "method.balance_steps": 4},
    "foster": {"recipe.unfreeze": 1},
    "icarl": {},
    "pass": {},
    "podnet+dde": {},
    "ridge": {"method.expansion": 16},
}
SMALL = {"recipe.epochs": 2, "recipe.min_steps": 4, "recipe.memory": 4, "recipe.image_size": 16}


def main() -> None:
    sys.path.append(str(ROOT / "tests"))
    from tiny_backbones import save_transformers

    home = ROOT / "tests" / "store" / "formats" / str(FORMAT)
    home.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        save_transformers(Path("tiny"))
        for spec, own in MODELS.items():
            settings = {"recipe.backbone": "tiny", **SMALL, **own}
            model = Learner.create(home / spec, method=spec, settings=settings, progress=False)
            for seed, counts in enumerate([{0: 10, 1: 10}, {2: 10}]):
                model.learn(swatches(counts, seed))
            found = model.predict(swatches({0: 1, 1: 1, 2: 1}, seed=9)[0], top=3)
            (home / f"{spec}.json").write_text(json.dumps([dict(each.top) for each in found]))
            (home / spec / ".lock").unlink(missing_ok=True)
    shutil.copy(ROOT / "results" / "cifar100-mini" / "neca" / "seed-0" / "result.json", home)


if __name__ == "__main__":
    main()
