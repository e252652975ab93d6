"""The default on six kinds of picture: its accuracy, and the truth of what it says about itself.

python benchmarks/domains.py SETS WORK
python benchmarks/domains.py SETS WORK --choice mobilenet siglip2 dinov2-base ranpac
python benchmarks/domains.py SETS WORK --speed  # afterwards, on an idle machine

SETS has a folder named after each set. That is a clone of its repository, or holds `train` and
`test` with a folder for each class. Two thirds of the classes are learned, and then the rest. WORK
keeps the features and each result, so a run that is stopped goes on where it was.
"""

import argparse
import csv
import json
import random
import shutil
import time
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from evenhand import Learner
from evenhand.engine.inference import embed
from evenhand.update.workspace import Workspace

Labelled = tuple[list[Path], list[str]]


class Public(NamedTuple):
    credit: str
    repository: str  # on GitHub
    files: tuple[str, ...] = ()
    train: int = 0  # images a class, drawn at random
    test: int = 0


SETS = {
    "steel": Public(
        "NEU surface defects; Song and Yan",
        "siddhartamukherjee/NEU-DET-Steel-Surface-Defect-Detection",
        ("IMAGES/*.jpg",),
        120,
        70,
    ),
    "blood": Public(
        "PBC; Acevedo and others",
        "kylewang1999/PBC_dataset",
        ("wbc/*/[!.]*.jpg", "other_types/*/[!.]*.jpg"),
        100,
        55,
    ),
    "aerial": Public("RSSCN7; Zou and others", "palewithout/RSSCN7", ("*/*.jpg",), 110, 60),
    "letters": Public(
        "Omniglot; Lake and others",
        "brendenlake/omniglot",
        ("*/Balinese/*/*.png", "*/Korean/*/*.png"),
        13,
        7,
    ),
    "waste": Public(
        "TrashNet; Thung and Yang",
        "congduytran12/Trash-Classification-",
        ("dataset-resized/*/*.jpg",),
        130,
        70,
    ),
    "grocery": Public("Klasson, Zhang and Kjellström", "marcusklasson/GroceryStoreDataset"),
}
CHOICES: dict[str, dict[str, str]] = {
    "default": {},
    "mobilenet": {"backbone": "timm:mobilenetv3_large_100.ra_in1k"},
    "dinov2-base": {"backbone": "hf:facebook/dinov2-base"},
    "siglip2": {"backbone": "hf:google/siglip2-base-patch16-224"},
    "ranpac": {"method": "ranpac"},
}
TIMED = 64  # images


def splits(name: str, top: Path, work: Path) -> list[Labelled]:
    """The training and the test images."""
    if (top / "train").is_dir():
        found = [sorted((top / split).glob("*/*")) for split in ("train", "test")]
        return [(paths, [path.parent.name for path in paths]) for paths in found]
    if name == "grocery":
        return [listed(top / "dataset", split) for split in ("train", "test")]
    if name == "letters":
        with zipfile.ZipFile(top / "python/images_background_small1.zip") as archive:
            archive.extractall(top := work / "letters")
    public, classes = SETS[name], defaultdict(list)
    for path in sorted((path for each in public.files for path in top.glob(each)), key=str):
        classes[class_of(name, path)].append(path)
    drawn: list[Labelled] = [([], []), ([], [])]
    for label, paths in classes.items():
        random.Random(0).shuffle(paths)
        del paths[public.train + public.test :]
        count = len(paths) * public.train // (public.train + public.test)
        for (images, labels), some in zip(drawn, (paths[:count], paths[count:]), strict=True):
            images += some
            labels += [label] * len(some)
    return drawn


def class_of(name: str, path: Path) -> str:
    if name == "steel":
        return path.stem.rpartition("_")[0]
    if name == "letters":
        return "-".join(path.parts[-3:-1])
    return path.parent.name[1:] if name == "aerial" else path.parent.name


def listed(top: Path, split: str) -> Labelled:
    with (top / f"{split}.txt").open(encoding="utf-8") as file:
        paths = [top / row[0] for row in csv.reader(file) if row]
    return paths, [path.parent.name for path in paths]


def measured(model: Learner, train: Any, test: Any, seed: int) -> dict[str, float]:
    classes = np.random.RandomState(seed).permutation(sorted(set(train[1]))).tolist()
    early = classes[(len(classes) + 2) // 3 :]
    first = model.learn(train, classes=early)
    unknown = model.evaluate(test, unknown=True).unknown
    second, result = model.learn(train), model.evaluate(test)
    old = result.accuracy_on(early)
    if not (unknown and old and second.old_after and second.old_interval):
        raise SystemExit("A set needs three classes or more, each with training and test images.")
    return {
        "accuracy": result.accuracy,
        "the report on the old classes, less the truth": second.old_after - old,
        "the truth is in its interval": second.old_interval[0] <= old <= second.old_interval[1],
        "calibration error": result.calibration_error or 0,
        "AUROC of novelty": 100 * unknown.auroc,
        "known images turned away": unknown.known_rejected,
        "unknown images turned away": unknown.unknown_rejected,
        "labels called suspect": 100 * len(first.mislabelled + second.mislabelled) / len(train[1]),
        "merges advised": len({*first.duplicates, *second.duplicates}),
    }


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def images_a_second(model: Learner, images: list[Path]) -> float:
    model.predict(images[:8])
    return TIMED / seconds(lambda: model.predict(images[:TIMED]))


def passes_of_an_update(train: Labelled, given: argparse.Namespace) -> list[float]:
    """The last ninth of the classes from their files, against the backbone on ready pixels."""
    shutil.rmtree(folder := given.work / "earlier", ignore_errors=True)
    cached = Learner(folder, precision=given.precision, feature_cache=given.work / "features")
    classes = sorted(set(train[1]))
    cached.learn(train, classes=classes[: len(classes) * 8 // 9])
    new, found = classes[len(cached.classes) :], []
    pixels = torch.randint(256, (sum(map(new.__contains__, train[1])), 224, 224, 3)).byte()
    workspace = Workspace(folder)
    network = workspace.predicting.place(workspace.state(workspace.strategy({})).model)
    for _ in range(3):
        model = Learner(shutil.copytree(folder, given.work / "timed"), progress=False)
        update = seconds(partial(model.learn, train, classes=new))
        shutil.rmtree(model.path)
        found.append(update / seconds(partial(embed, network, pixels, workspace.predicting, int)))
    return found


def speed(given: argparse.Namespace) -> None:
    train, test = splits(name := given.only[-1], given.sets / name, given.work)
    for choice in filter(CHOICES.__contains__, given.choice):
        rate = images_a_second(Learner(given.work / choice, progress=False), test[0])
        print(f"{choice}: {rate:.1f} images a second", flush=True)
    if "default" in given.choice:
        print("passes of an update:", *(f"{it:.2f}" for it in passes_of_an_update(train, given)))


@torch.no_grad()
def by_script(train: Labelled, test: Labelled) -> dict[str, float]:
    """What one would write instead: logistic regression on the class token, of all the images."""
    from sklearn.linear_model import LogisticRegression
    from transformers import AutoModel

    network = AutoModel.from_pretrained("facebook/dinov2-small").eval()

    def token(path: Path) -> Any:
        pixels = np.asarray(Image.open(path).convert("RGB").resize((224, 224))) / 255
        inputs = torch.from_numpy((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
        return network(inputs.float().permute(2, 0, 1)[None]).pooler_output[0].numpy()

    fitted = LogisticRegression(max_iter=300).fit([token(path) for path in train[0]], train[1])
    return {"accuracy": 100 * fitted.score([token(path) for path in test[0]], test[1])}


def result_of(choice: str, name: str, given: argparse.Namespace) -> dict[str, float]:
    file = given.work / f"{choice}-{name}-{given.precision}-seed-{given.seed}.json"
    if not file.exists():
        train, test = splits(name, given.sets / name, given.work)
        if choice == "script":
            found = by_script(train, test)
        else:
            shutil.rmtree(folder := given.work / choice, ignore_errors=True)
            Learner.create(folder, progress=False, **CHOICES[choice])
            cache = given.work / "features"
            model = Learner(folder, precision=given.precision, feature_cache=cache, progress=False)
            found = measured(model, train, test, given.seed)
        file.write_text(json.dumps(found, indent=1), encoding="utf-8")
    return json.loads(file.read_text(encoding="utf-8"))


def main() -> None:
    sources = (f"{name}: github.com/{it.repository} ({it.credit})" for name, it in SETS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(sources),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sets", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS))
    choices = [*CHOICES, "script"]
    parser.add_argument("--choice", nargs="+", choices=choices, default=["default", "script"])
    parser.add_argument("--seed", type=int, default=0, help="of the order of the classes")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16"], default="auto")
    parser.add_argument("--speed", action="store_true", help="time the models in WORK, in fp32")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    if given.speed:
        return speed(given)
    for choice in given.choice:
        results = [result_of(choice, name, given) for name in given.only]
        print(f"\n| {choice} | {' | '.join(given.only)} |\n|{'---|' * (len(results) + 1)}")
        for what in results[0]:
            print(f"| {what} |", *(f"{each[what]:.1f} |" for each in results), flush=True)
    return None


if __name__ == "__main__":
    main()
