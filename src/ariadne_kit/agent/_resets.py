"""Reads when a limit lifts, from the ways in which providers and agents say it."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from ariadne_kit.runtime import timestamp

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LEAD = r"(?:resets?|try again|retry|regain access)(?: at| on| in| after)?:? "
_EPOCH = re.compile(rf"(?:\||resets_at['\"]: ?|{_LEAD})(\d{{10}}(?:\d{{3}})?)\b", re.I)
_ISO = re.compile(
    rf"{_LEAD}(\d{{4}}-\d\d-\d\d(?:T| at | )\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+| UTC)?)", re.I
)
_SPAN = re.compile(
    r"(\d{1,6}(?:\.\d+)?) ?(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)"
    r"(?![a-z])",
    re.I,
)
_WAIT = re.compile(rf"{_LEAD}((?:{_SPAN.pattern}(?:,? and |,? )?)+)", re.I)
_CLOCK = re.compile(
    rf"{_LEAD}(?:(?P<weekday>{'|'.join(_WEEKDAYS)})[a-z]*,? )?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)[a-z]*,? (?:(?P<year>\d{{4}}),? )?)?"
    r"(?:at )?(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d))?(?::(?P<second>\d\d))?"
    r" ?(?P<half>[ap]m)?(?: ?\((?P<zone>[\w/+-]+)\)| ?(?P<utc>UTC))?",
    re.I,
)
# "Resets 3pm", read at five past, does not mean tomorrow.
_JUST_PASSED = timedelta(hours=1)
_YEAR_2100 = 4_102_444_800


def moment_of(epoch: float | None) -> str | None:
    """A time in seconds or milliseconds since 1970, if it is a believable one."""
    if not epoch:
        return None
    seconds = epoch / 1000 if epoch > _YEAR_2100 else epoch
    return timestamp(seconds) if seconds <= _YEAR_2100 else None


def reset_time(message: str, now: float | None = None) -> str | None:
    """ISO 8601 in UTC. A time without a zone is this machine's, where the agent printed it."""
    now = time.time() if now is None else now
    with suppress(ValueError, LookupError, OverflowError, OSError):
        if match := _EPOCH.search(message):
            return moment_of(int(match[1]))
        if match := _ISO.search(message):
            text = match[1].upper().replace(" AT ", "T").replace(" UTC", "Z").rstrip(".:")
            return moment_of(datetime.fromisoformat(text).timestamp())
        if match := _WAIT.search(message):
            spans = ((float(count), unit.lower()) for count, unit in _SPAN.findall(match[1]))
            return timestamp(now + sum(n * _SECONDS.get(u, _SECONDS[u[0]]) for n, u in spans))
        if match := _CLOCK.search(message):
            return moment_of(_next_occurrence(match, now).timestamp())
    return None


def _next_occurrence(clock: re.Match[str], now: float) -> datetime:
    name = clock["zone"] or (clock["utc"] and "UTC")
    zone: tzinfo | None = ZoneInfo(name) if name else None
    earliest = datetime.fromtimestamp(now, zone) - _JUST_PASSED
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    minute, second = int(clock["minute"] or 0), int(clock["second"] or 0)
    moment = earliest.replace(hour=hour, minute=minute, second=second, microsecond=0)
    if clock["month"]:
        month, day = _MONTHS.index(clock["month"].lower()) + 1, int(clock["day"])
        next_year = month < earliest.month - 1
        return moment.replace(int(clock["year"] or earliest.year + next_year), month, day)
    if clock["weekday"]:
        moment += timedelta((_WEEKDAYS.index(clock["weekday"].lower()) - moment.weekday()) % 7)
    return moment if moment >= earliest else moment + timedelta(7 if clock["weekday"] else 1)
