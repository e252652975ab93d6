"""The work, the time and the memory that a review takes, and how well an audit finds wrong labels.

    python benchmarks/review.py work SET...    actions for 100 images
    python benchmarks/review.py audit SET...   swapped labels among the worst suspects
    python benchmarks/review.py speed [--backbone NAME]   a pile of 10,000, on an idle Linux machine

A SET is a folder with `train` and `test`, each with a folder for each class. `speed` reads its
whole pile with a one-block transformer of random weights, so that it takes a minute or two. The
first group is timed in a new process, with the default backbone unless another is named.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from statistics import mean, median

import numpy as np
from PIL import Image

from evenhand import DataError, Group, Learner, Review

SWAPPED, WORST = 0.04, 0.08
FIRST_GROUP = (  # as the page asks for it
    "import sys, evenhand; evenhand.Learner(sys.argv[1]).review(sys.argv[2]).next(wait=False)"
)


def answer(review: Review, group: Group) -> int:
    """Give the group its commonest class, as a person would who never errs. Returns the actions."""
    labels = {image.id: Path(image.path).parent.name for image in group.images}
    name, count = Counter(labels.values()).most_common(1)[0]
    review.label([id_ for id_, label in labels.items() if label == name], name)
    return 1 + len(labels) - count


def work(model: Learner, top: Path) -> list[float]:
    """The pile is the test images. The model knows nothing, and then half of the classes by ten."""
    classes = np.random.RandomState(0).permutation(sorted(p.name for p in top.glob("train/*")))
    known = [p for c in classes[: len(classes) // 2] for p in sorted(top.glob(f"train/{c}/*"))[:10]]
    found = []
    with model.review(top / "test") as review:
        for _ in range(2):
            actions = sum(answer(review, group) for group in iter(review.next, None))
            found.append(100 * actions / review.status().files)
            while review.undo():
                pass
            model.learn((known, [path.parent.name for path in known]))
    return found


def audit(model: Learner, top: Path, seeds: int = 3) -> list[float]:
    """Labels are swapped at random, and then for the class that the image looks like most."""
    model.learn(top / "train")
    images, found = sorted(model.audit(top / "train").suspects, key=lambda image: image.id), []
    for likeliest in False, True:
        shares = []
        for seed in range(seeds):
            random = np.random.default_rng(seed)
            rows = random.choice(len(images), round(SWAPPED * len(images)), replace=False)
            swapped = [images[row] for row in rows]
            others = ([name for name in model.classes if name != each.label] for each in swapped)
            names = [str(random.choice(each)) for each in others]
            names = [each.looks_like for each in swapped] if likeliest else names
            model.learn(([each.path for each in swapped], names), relabel=True)
            worst = {each.id for each in model.audit().suspects[: round(WORST * len(images))]}
            shares.append(100 * mean(each.id in worst for each in swapped))
            model.rollback(to=1)
        found.append(mean(shares))
    return found


def speed(scratch: Path, backbone: str | None) -> None:
    from transformers import Dinov2Config, Dinov2Model

    random, pile = np.random.default_rng(0), scratch / "pile"
    looks = random.integers(40, 200, size=(50, 4, 4, 3))
    for number in range(10_000):
        (folder := pile / str(number % 50)).mkdir(parents=True, exist_ok=True)
        scene = (looks[number % 50] + random.integers(-40, 40, size=(4, 4, 3))).astype(np.uint8)
        Image.fromarray(scene).resize((320, 240), 2).save(folder / f"{number}.jpg")
    Learner.create(scratch / "first", **({"backbone": backbone} if backbone else {}))
    started = time.monotonic()
    subprocess.run([sys.executable, "-c", FIRST_GROUP, scratch / "first", pile], check=True)
    print(f"the first group, with the process's start and end: {time.monotonic() - started:.1f} s")

    config = Dinov2Config(hidden_size=1344, num_hidden_layers=1, mlp_ratio=1, image_size=28)
    Dinov2Model(config).save_pretrained(scratch / "backbone")
    model = Learner.create(scratch / "model", backbone=str(scratch / "backbone"), image_size=28)
    with model.review(pile) as review:
        while review.status().unread:
            time.sleep(1)
        group, times = review.next(wait=False), []
        while group:
            started = time.monotonic()
            answer(review, group)
            group = review.next(wait=False)
            times.append(time.monotonic() - started)
    print(f"a decision and the next group: median {median(times):.2f} s, most {max(times):.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")

    for number in range(100_000):
        (pile / f"{number}.jpg").touch()
    started = time.monotonic()
    try:
        model.review(pile)
    except DataError:
        print(f"refusing a pile of 110,000: {time.monotonic() - started:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["work", "audit", "speed"])
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16"], default="auto")
    parser.add_argument("--features", type=Path, help="a feature cache, such as domains.py's")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.what == "speed":
        with tempfile.TemporaryDirectory() as scratch:
            return speed(Path(scratch), given.backbone)
    print("no class known, half known" if given.what == "work" else "at random, for the likeliest")
    for top in given.sets:
        with tempfile.TemporaryDirectory() as scratch:
            model = Learner(
                scratch, precision=given.precision, feature_cache=given.features, progress=False
            )
            found = (work if given.what == "work" else audit)(model, top)
        print(f"{top.name}: {found[0]:.1f}, {found[1]:.1f}", flush=True)
    return None


if __name__ == "__main__":
    main()
