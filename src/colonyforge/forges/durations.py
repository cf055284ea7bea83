"""Lengths of time as people write them, and how long each kind of evidence lives."""

import re
from datetime import timedelta
from typing import Literal

Duration = str | float | timedelta
EvidenceKind = Literal["rule", "realtime", "user_input"]

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}


def seconds(duration: Duration) -> float:
    """A number of seconds, a timedelta, or text such as `300ms`, `90s`, `1h` or `30d`."""
    if isinstance(duration, timedelta):
        length = duration.total_seconds()
    elif not isinstance(duration, str):
        length = duration
    elif found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|[smhdwy])", duration):
        length = float(found[1]) * _SECONDS[found[2]]
    else:
        raise ValueError(f"{duration!r} is not a length of time such as 300ms, 90s, 1h or 30d")
    if not 0 <= length <= 1000 * _SECONDS["y"]:
        raise ValueError(f"{duration!r} is not between zero and a thousand years")
    return length


def milliseconds(duration: Duration) -> int:
    return round(seconds(duration) * 1000)


LIFE: dict[EvidenceKind, int] = {
    "rule": milliseconds("30d"),
    "realtime": milliseconds("5m"),
    "user_input": milliseconds("1y"),
}
