"""Parsed data that remembers where each part was written."""

import json
from collections.abc import Callable
from typing import Any, TypeVar, cast, final

from ariadne_kit.errors import AriadneError

from .convert import Converter, Mismatch, camel_case
from .origin import Key, Mark, Marks, Origin

T = TypeVar("T")

_ABSENT = object()


@final
class Document:
    """A YAML file's content. Made by `read_yaml` and `parse_yaml`.

    `data` is made of dicts, lists, text, numbers, booleans and None. Every key is text, as it was
    written, and the uses of an alias share one object.

    A path is a series of keys and list indexes. A snake_case key also finds its camelCase twin.
    """

    def __init__(
        self,
        data: object,
        origin: Origin,
        mark: Mark,
        marks: Marks,
        with_all_marks: Callable[[], "Document"] | None,
    ) -> None:
        """`with_all_marks` reads a long file again, when a mark that was skipped is asked for."""
        self.data: Any = data
        self.source = origin.source
        self._origin = origin
        self._mark = mark
        self._marks = marks
        self._with_all_marks = with_all_marks

    def has(self, *path: Key) -> bool:
        return self._find(path, marked=False)[0] is not _ABSENT

    def get(self, *path: Key) -> Any:
        """The value at `path`, or None."""
        value = self._find(path, marked=False)[0]
        return None if value is _ABSENT else value

    def line(self, *path: Key) -> int:
        """The line of the key or item at `path`, or else of the nearest thing that holds it."""
        return self._find(path)[1][0]

    def text(self, *path: Key) -> str | None:
        """A scalar before it was given a type (`1.10`, not 1.1). None for anything else."""
        value, (_, text), _ = self._find(path)
        return None if value is _ABSENT else text

    def convert(self, target: type[T], *path: Key) -> T:
        """The value at `path` as `target`: a msgspec struct, or a container of such types.

        Keys may be snake_case or camelCase, and an optional key with no value counts as absent.
        Unknown keys, wrong types and values out of bounds raise AriadneError `…_SCHEMA_INVALID`.
        """
        try:
            return cast(T, Converter(self.text).convert(self.get(*path), target, path))
        except Mismatch as mismatch:
            raise self.error(
                mismatch.path,
                mismatch.message,
                expected=mismatch.expected,
                correction=mismatch.correction,
            ) from None

    def error(
        self,
        path: tuple[Key, ...],
        message: str,
        *,
        code: str = "SCHEMA_INVALID",
        expected: str | None = None,
        correction: str | None = None,
        is_secret: bool = False,
    ) -> AriadneError:
        """An error about the value at `path`, with its file, line, field and value filled in.

        The document's code prefix is put before `code`. A value that `is_secret` is not shown.
        """
        value, (line, text), spelled = self._find(path)
        is_secret |= path[-1:] in (("api_key",), ("apiKey",))  # A common slip for `api_key_env`.
        if value is _ABSENT or value is None or is_secret:
            shown = None
        elif text is not None and not isinstance(value, str):
            shown = text
        else:
            shown = json.dumps(value, ensure_ascii=False)
        field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in spelled)
        return self._origin.error(
            code,
            message,
            line=line,
            field=field.removeprefix(".") or None,
            value=shown,
            expected=expected,
            correction=correction,
        )

    def _find(
        self, path: tuple[Key, ...], *, marked: bool = True
    ) -> tuple[object, Mark, list[Key]]:
        value, mark, spelled = self.data, self._mark, list(path)
        for depth, key in enumerate(path):
            if isinstance(value, dict):
                key = str(key) if key in value else camel_case(str(key))
                if key not in value:
                    return _ABSENT, mark, spelled
                spelled[depth] = key
            elif not (isinstance(value, list) and isinstance(key, int) and 0 <= key < len(value)):
                return _ABSENT, mark, spelled
            _, marks = self._marks.get(id(value), (None, {}))
            if marked and key not in marks and self._with_all_marks is not None:
                return self._with_all_marks()._find(path)
            mark = marks.get(key, (mark[0], None))
            value = cast(Any, value)[key]
        return value, mark, spelled
