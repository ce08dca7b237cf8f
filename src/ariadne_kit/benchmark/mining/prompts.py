"""Writes a task's prompt: what the commit's author said, without the code that they wrote."""

import re

from ariadne_kit.text import plain

from ..audit.edits import FileEdit, TaskChange
from ..audit.leaks import without_code

_LONGEST_MESSAGE = 6_000
# Of a message, before its diffs and trailers are taken out.
_MOST_READ = 60_000

_TRAILER = re.compile(
    r"^[ \t]*(([\w-]+-(by|to|on|id)|cc|pr-url|git-svn-id):.*|\(cherry picked from .*"
    r"|this reverts commit .*|-{4,}[ \t]*"
    r"|(fix(e[sd])?|close[sd]?|resolve[sd]?|refs?|see):?(?>[ \t,]+(https?://\S+|\S*#\d+))+\.?)$",
    re.IGNORECASE | re.MULTILINE,
)
_DIFF = re.compile(
    r"^[ \t]*(```|~~~)(diff|patch|suggestion)\b(?s:.*?)(\1|\Z)"
    r"|^[ \t]*(diff --git |--- a/|@@ -\d).*(\n([-+ \t@\\]|index |diff |new file|deleted file).*)*",
    re.MULTILINE,
)
# Each of these leads an agent with a network straight to the fix.
_POINTER = re.compile(
    r"(?<![ \t])[ \t]*\((([a-z]+:? )?(#|!|gh-|issue ?)\d+[, ]*)+\)"
    r"|https?://\S+/(pulls?|commits?|merge_requests|compare)/\S+"
    r"|\b(?=[0-9a-f]*[a-f])(?=[0-9a-f]*\d)[0-9a-f]{40}\b",
    re.IGNORECASE,
)
_CHANGELOG = re.compile(r"(.*/)?(change(s|log)|history|news)(\.\w+|(\.d|fragments)?/.*)?", re.I)
_HEADING = re.compile(r"#|[-=~^*]+$|\.\. |(\S+\s*){1,3}$|(v|version |release )?\d+\.\d", re.I)
_MOST_CHANGELOG_LINES = 8
"""More are the notes of a whole release."""


def request_from(message: str, change: TaskChange) -> str:
    """The message, and what the commit adds to the changelog, where authors often say more."""
    logs = (edit for edit in change.notes if _CHANGELOG.fullmatch(edit.path))
    lines = [line.strip() for edit in logs for line in edit.added.values()]
    entry = "\n".join(line for line in lines if not _HEADING.match(line))
    if len(lines) > _MOST_CHANGELOG_LINES or entry.strip("-*. ") in message:
        entry = ""
    return cleaned(f"{message[:_MOST_READ].strip()}\n\n{entry}", change.code)


def cleaned(text: str, code: list[FileEdit]) -> str:
    """Without trailers, diffs, links to the fix and the solution's code."""
    return without_code(_tidy(text), code)[:_LONGEST_MESSAGE].strip()


def _tidy(message: str) -> str:
    # GitHub gives this subject to every fix of a security advisory.
    message = plain(message[:_MOST_READ]).strip().removeprefix("Merge commit from fork")
    subject, _, body = message.strip().partition("\n")
    text = _POINTER.sub("", f"{subject}\n{_TRAILER.sub('', _DIFF.sub('', body))}")
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.split("\n")))
