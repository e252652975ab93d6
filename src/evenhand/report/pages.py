"""HTML with everything inside it. Templates escape all that they are given."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.store.files import write_atomically


def write_page(path: Path, template: str, **values: object) -> None:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(values)
    write_atomically(path, page.encode(errors="backslashreplace"))  # a path's bytes can be anything


def embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
