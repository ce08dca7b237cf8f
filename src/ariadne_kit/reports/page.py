"""Renders a template to a file: escaped, streamed, and whole or not at all."""

import base64
import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup

from ariadne_kit import __version__, text
from ariadne_kit.documents import write_atomic
from ariadne_kit.records.spending import cost, tokens

TEMPLATES = Path(__file__).parent / "templates"
_WORDINGS = ("counted", "duration", "elided", "moment", "short_id", "shortened", "size")


def write_page(template: Path, path: Path, **context: object) -> None:
    """`template` may use those in `templates/`. A `.css` or `.js` file of its stem joins it."""
    sheets = (TEMPLATES / "base.css", TEMPLATES / "attempt.css", template.with_suffix(".css"))
    style = "".join(sheet.read_text("utf-8") for sheet in sheets if sheet.exists())
    scripts = (TEMPLATES / "base.js", template.with_suffix(".js"))
    script = "".join(each.read_text("utf-8") for each in scripts if each.exists())
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = _environment(template.parent).get_template(template.name)
    pieces = page.generate(
        style=Markup(style), script=Markup(script), policy=policy, version=__version__, **context
    )
    write_atomic(path, (piece.encode(errors="replace") for piece in pieces), sync=False)


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Compiling costs more than most reports do. A cache that fails only makes it slower."""

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            super().load_bytecode(bucket)
        except Exception:
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _compiled_templates() -> _CompiledTemplates | None:
    # It holds code, so it is kept beside ours, or in Jinja's private folder: never in a project.
    folder = Path(__file__).parent / "__pycache__"
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
    pattern = f"%s.{__version__}-jinja{jinja2.__version__}.cache"
    with suppress(OSError, RuntimeError):
        return _CompiledTemplates(str(folder) if os.access(folder, os.W_OK) else None, pattern)
    return None


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        bytecode_cache=_compiled_templates(),
        autoescape=True,
        finalize=_inert,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        {name: getattr(text, name) for name in _WORDINGS},
        cost=cost,
        number=_number,
        tokens=tokens,
        tone=lambda status: text.tone(status) or "idle",
        words=text.status_words,
    )
    return environment


def _number(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.1f}".removesuffix(".0")


def _inert(value: object) -> object:
    return text.plain(value) if type(value) is str and not value.isprintable() else value


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
