"""The pages of `--report`: about one update, or one model on one set of labelled images."""

import io
from pathlib import Path

from PIL import Image

from evenhand.evaluation.evaluation import Evaluation
from evenhand.evaluation.mistakes import Mistake
from evenhand.evaluation.outcome import Update
from evenhand.report.pages import embedded, write_page
from evenhand.store.info import Info

THUMBNAIL = 128


def write_update_report(path: Path, name: str, update: Update) -> None:
    """The page holds no image, so it may be passed on where the model may not."""
    write_page(path, "update.html", title=name, update=update)


def write_model_report(path: Path, name: str, info: Info, evaluation: Evaluation) -> None:
    """The page holds small copies of a few of the images that were misjudged."""
    commonest = {each.label: each for each in reversed(evaluation.confusions)}
    write_page(
        path,
        "model.html",
        title=name,
        info=info,
        evaluation=evaluation,
        classes=sorted(evaluation.per_class.items(), key=lambda item: item[1]),
        commonest=commonest,
        untested=[label for label in info.classes if label not in evaluation.images],
        thumbnail=_thumbnail,
    )


def _thumbnail(mistake: Mistake) -> str:
    image = Image.fromarray(mistake.pixels.numpy())
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    image.save(content := io.BytesIO(), "JPEG", quality=90)
    return embedded(content.getvalue(), "jpeg")
