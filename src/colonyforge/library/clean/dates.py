"""Columns of dates. Day and month are told apart only by what the column itself shows."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import Any

ISO = "%Y-%m-%d"
_FORMATS = [
    *(order.replace(" ", mark) for order in ("%Y %m %d", "%d %m %Y", "%m %d %Y") for mark in "-/."),
    *(
        form.replace("M", month)
        for form in (
            "%d M %Y",
            "%d-M-%Y",
            "M %d, %Y",
            "M %d %Y",
            "%d M, %Y",
            "%d. M %Y",
            "M. %d, %Y",
        )
        for month in ("%b", "%B")
    ),
    "%Y年%m月%d日",
]
_SHAPES = {
    form: re.compile(
        re.sub("%[dm]", r"\\d\\d?", re.sub("%[bB]", "[A-Za-z]+", form)).replace("%Y", r"\d{4}")
    )
    for form in _FORMATS
}
_YEAR = re.compile(r"\d{4}")
_WITNESSES = 3
# A weekday, or a time of midnight, says nothing that the date does not.
_TRIMMINGS = re.compile(
    r"(?i)^(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?,? |[T ]00:00(:00(\.0+)?)?Z?$"
)


@lru_cache(maxsize=2**14)
def _readings(text: str) -> dict[str, date]:
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)
    text = re.sub(r"(?i)\bsept\b", "Sep", text)
    found = {}
    for form, shape in _SHAPES.items():
        if shape.fullmatch(text):
            with suppress(ValueError):
                found[form] = datetime.strptime(text, form).date()
    return found


def learn(counts: Mapping[str, int], declared: bool) -> dict[str, Any] | None:
    """The settings for a column of dates, or None if it is not one."""
    dated = {text: n for text, n in counts.items() if 7 < len(text) < 24 and _YEAR.search(text)}
    enough = 0 if declared else max(1, 0.8 * sum(counts.values()))
    if sum(dated.values()) < enough or not (declared or any(map(_readings, list(dated)[:20]))):
        return None
    possible: Counter[str] = Counter()
    proved: Counter[str] = Counter()
    for text, n in dated.items():
        readings = _readings(text)
        possible.update(dict.fromkeys(readings, n))
        if len(readings) == 1:
            proved.update(readings.keys())
    if sum(n for text, n in dated.items() if _readings(text)) < enough:
        return None
    usual = max(_FORMATS, key=lambda form: (possible[form], proved[form]))
    settled = [
        form
        for form, witnesses in proved.items()
        if not proved[_swapped(form)] and (witnesses >= _WITNESSES or form == usual)
    ]
    clear = usual in settled or _swapped(usual) not in _FORMATS
    wanted = ISO if declared else usual if clear else ""
    return {"format": wanted, "settled": sorted(settled), "declared": declared}


def informed(
    own: Mapping[str, Any], earlier: Mapping[str, Any], texts: Iterable[str]
) -> dict[str, Any]:
    """`own`, with the orders of day and month that earlier rows showed and no date here denies."""
    if set(earlier["settled"]) <= set(own["settled"]):
        return dict(own)
    shown = {next(iter(found)) for found in map(_readings, texts) if len(found) == 1}
    settled = {form for form in earlier["settled"] if _swapped(form) not in shown}
    return {**own, "settled": sorted(settled.union(own["settled"]))}


def _swapped(form: str) -> str:
    return form.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m") if "%m" in form else ""


def tidy(text: str, settings: Mapping[str, Any]) -> str | None:
    """The cell as its column writes dates, or None if it cannot be read for certain."""
    if settings["declared"]:
        text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", _TRIMMINGS.sub("", text))
    readings, wanted = _readings(text), settings["format"]
    if readings and (not wanted or (wanted in readings and wanted != ISO)):
        return text
    days = set(readings.values())
    if len(days) > 1:
        days = {day for form, day in readings.items() if form in settings["settled"]}
    if len(days) != 1:
        return None
    return days.pop().isoformat() if wanted == ISO else days.pop().strftime(wanted)
