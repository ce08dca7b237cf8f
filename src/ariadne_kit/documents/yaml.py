"""Reads YAML, and explains what is wrong with a file that is not."""

import re
from collections.abc import Callable
from functools import cache

import yaml

from ariadne_kit.errors import AriadneError

from .builder import Builder, too_deep
from .document import Document
from .origin import Origin

_FAST_PARSER = getattr(yaml, "CBaseLoader", None)

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_LINE_BREAK = re.compile("\r\n|\r|\n")
_ODD_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u3000]")
_SPOILED_KEY = re.compile(rf"[ -]*\w+:{_ODD_SPACE.pattern}")
# Ordinary characters in YAML 1.2, but line breaks to the parser, which gets stand-ins from the
# code points that Unicode reserves for a program's internal use.
_OLD_BREAKS, _STAND_INS = "\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2"

_REMEDIES = {
    "mapping values are not allowed": (
        "Put a value that contains ': ' in quotes, and check this line's indentation."
    ),
    "alias": "Put a value that starts with '*' in quotes.",
    "anchor": "Put a value that starts with '&' in quotes.",
    "cannot start any token": "Put a value that starts with '@', '`' or '%' in quotes.",
    "escape": "Use single quotes around text with backslashes, or double each backslash.",
    "quoted scalar": "Close the quote.",
    "flow sequence": "Close the '[', and quote items that contain brackets, commas or ': '.",
    "flow mapping": "Close the '{', and quote values that contain brackets, commas or ': '.",
    "simple key": "Write `key: value`, or indent the line if it continues the text above.",
}


def parse_text(text: str, origin: Origin) -> Document:
    if control := _CONTROL.search(text):
        raise origin.invalid(
            f"The file holds the control character U+{ord(control[0]):04X}.",
            line=len(_LINE_BREAK.findall(text, 0, control.start())) + 1,
            correction="Remove it, or write it as an escape inside double quotes.",
        )
    try:
        return _parse(text, origin)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text, origin) from None


def _parse(text: str, origin: Origin) -> Document:
    unusual = not text.isascii() and any(char in text for char in _OLD_BREAKS)
    if unusual:
        text = text.translate(str.maketrans(_OLD_BREAKS, _STAND_INS))
    try:
        if _FAST_PARSER is not None:
            return _build(_FAST_PARSER, text, origin, _restore if unusual else None)
    except yaml.MarkedYAMLError as error:
        # A task written by `json.dump` has an emoji as "\ud83d\ude00". libyaml refuses that
        # and released files hold it, so those files alone get the pure parser, which is far slower.
        if "invalid Unicode character escape" not in (error.problem or ""):
            raise
    try:
        return _build(yaml.BaseLoader, text, origin, _restore)
    except (ValueError, OverflowError):
        raise origin.invalid(
            "A \\U escape is not a Unicode character.", correction=_REMEDIES["escape"]
        ) from None


def _build(
    parser: type[yaml.BaseLoader],
    text: str,
    origin: Origin,
    restore: Callable[[str], str] | None,
    *,
    skim: bool = True,
) -> Document:
    builder = Builder(origin, restore, skim=skim)
    with_care = cache(lambda: _build(parser, text, origin, restore, skim=False))
    try:
        data, mark = builder.build(parser(text).get_event)
    except Exception:
        if not builder.has_skimmed:
            raise
        return with_care()
    return Document(data, origin, mark, builder.marks, with_care if builder.has_skimmed else None)


def _restore(text: str) -> str:
    text = text.translate(str.maketrans(_STAND_INS, _OLD_BREAKS))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _explain(error: yaml.MarkedYAMLError, text: str, origin: Origin) -> AriadneError:
    reason = " ".join(filter(None, [error.problem, error.context]))
    # These are noticed only later, so the place to look is where they began.
    unfinished = "simple key" in reason or "end of stream" in reason or " flow " in reason
    mark = (unfinished and error.context_mark) or error.problem_mark
    lines = _LINE_BREAK.split(text)
    index = min(mark.line if mark else 0, len(lines) - 1)
    # `key:` before a no-break space is no key, which shows only on a later line.
    index = next((n for n in range(index) if _SPOILED_KEY.match(lines[n])), index)
    line = lines[index]
    if "nesting depth" in reason:
        return too_deep(origin, index + 1)
    if "\t" in line[: len(line) - len(line.lstrip())] or "tab character" in reason:
        reason, remedy = "a tab is used for indentation", "Indent with spaces."
    elif _ODD_SPACE.search(line):
        remedy = "Replace the no-break or other special spaces on this line with plain ones."
    elif line.startswith("```"):
        reason, remedy = "it holds a Markdown fence", "Remove the ``` lines."
    elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        reason, remedy = "it holds a merge conflict", "Resolve the conflict."
    else:
        remedy = next(
            (remedy for sign, remedy in _REMEDIES.items() if sign in reason),
            "Check the indentation and quotes of this line and the one before.",
        )
    return origin.invalid(
        f"The file is not valid YAML: {reason}.",
        line=index + 1,
        value=line.strip(" ") or None,
        correction=remedy,
    )
