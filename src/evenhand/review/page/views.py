"""What the page asks to see. Each view is a piece of HTML, in which every name is escaped."""

import io
import math
import tempfile
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse, Response
from PIL import Image

from evenhand.errors import DataError
from evenhand.evaluation.outcome import Update
from evenhand.maintenance.erasing import Erasure
from evenhand.report.pages import templates
from evenhand.review.page.classes import Picture, classes, key
from evenhand.review.page.session import Session, Shared

THUMBNAIL, LARGE = 384, 1600  # pixels of the longer side
EXAMPLES, SUSPECTS, ON_A_PAGE = 6, 20, 120

router = APIRouter()
_templates = templates("evenhand.review.page")


@router.get("/")
def shell(session: Shared) -> Response:
    return _html("shell.html", name=session.model.path.resolve().name)


@router.get("/status")
def status(session: Shared) -> dict[str, Any]:
    return session.status()


@router.get("/views/sort")
def sort(session: Shared) -> Response:
    review, counts = session.review, session.counts()
    group = review.next(wait=False) if counts["ready"] else None
    name = group.suggestion if group else None
    return _html(
        "sort.html",
        group=group,
        pictures=[Picture.of(image.id, image.path) for image in (group.images if group else ())],
        name=name,
        names=sorted(review.names(), key=str.casefold),
        examples=_examples(session, name),
        counts=session.counts() if counts["ready"] else counts,
        unreadable=review.status().unreadable,
        pile=session.pile,
    )


@router.get("/examples")
def examples(session: Shared, name: str) -> Response:
    return _html("examples.html", name=name, examples=_examples(session, name))


@router.get("/views/classes")
def every_class(session: Shared) -> Response:
    info = session.model.info() if session.model.version else None
    current = info and next(each for each in info.history if each.version == info.version)
    return _html("classes.html", classes=list(classes(session).values()), current=current)


@router.get("/views/class/{wanted}")
@router.get("/views/class/{wanted}/{page}")
def one_class(session: Shared, wanted: str, page: int = 1) -> Response:
    found = classes(session)
    if not (it := next((each for each in found.values() if each.key == wanted), None)):
        return every_class(session)  # it was renamed, merged or removed
    pages = math.ceil(max(len(it.waiting), len(it.learned), 1) / ON_A_PAGE)
    page = min(max(page, 1), pages)
    rows = slice((page - 1) * ON_A_PAGE, page * ON_A_PAGE)
    return _html(
        "class.html",
        it=it,
        waiting=it.waiting[rows],
        learned=it.learned[rows],
        page=page,
        pages=pages,
        names=list(found),
        others=set(session.model.classes) - {it.name},  # a model's last class cannot be taken
    )


@router.get("/views/audit")
def audit(session: Shared) -> Response:
    found, audit = classes(session), session.learned.audit
    doubtful = audit.doubtful if audit else ()
    labels = {each.label for each in doubtful}
    pictures = {picture.id: picture for label in labels for picture in found[label].learned}
    suspects = [(each, pictures[each.id]) for each in doubtful if each.id in pictures]
    doubted = {each.id for each in doubtful}
    return _html(
        "audit.html",
        audit=audit,
        doubtful=len(doubtful),
        unseen=len(doubtful) - len(suspects),
        suspects=suspects[:SUSPECTS],
        examples=lambda name: found[name].examples(3, without=doubted),
        rows=sorted(audit.classes if audit else (), key=lambda each: each.accuracy or 0),
        names=list(found),
        key=key,
    )


@router.get("/outcome")
def outcome(session: Shared) -> Response:
    if (job := session.job) is None or job.is_alive():
        return HTMLResponse("<div></div>")  # another tab has closed it
    update = job.result if isinstance(job.result, Update) else None
    kept = update and update.status in ("learned", "changed")
    return _html(
        "outcome.html",
        job=job,
        seen=session.learned.stamp,
        update=update,
        erasure=job.result if isinstance(job.result, Erasure) else None,
        can_roll_back=update and kept and 1 < update.version == session.model.version,
    )


@router.get("/pictures/{id_}")
def picture(session: Shared, id_: str, large: bool = False) -> Response:
    """Encoded afresh, so that nothing of a file is served but what it looks like."""
    image: Image.Image | None
    try:
        image = session.review.thumbnail(id_, LARGE if large else THUMBNAIL)
    except DataError:
        image = session.model.picture(id_) if session.model.version else None
    if image is None:
        raise HTTPException(404, "Neither the pile nor the model has that image.")
    image.save(content := io.BytesIO(), "JPEG", quality=88)
    return Response(content.getvalue(), media_type="image/jpeg")


@router.get("/labels.csv")
def labels(session: Shared) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        session.review.export(table := Path(folder) / "labels.csv")
        return Response(table.read_bytes(), media_type="text/csv")


def _examples(session: Session, name: str | None) -> list[Picture]:
    found = classes(session).get(name) if name else None
    return found.examples(EXAMPLES) if found else []


def _html(template: str, **values: object) -> Response:
    text = _templates.get_template(template).render(values)
    return HTMLResponse(text.encode(errors="replace"))  # a path's bytes can be anything
