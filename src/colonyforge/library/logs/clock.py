"""Time stamps as seconds, so that lines from several files can be put in one order."""

import re
from datetime import UTC, datetime
from functools import lru_cache

MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MONTHS = re.findall("[A-Z]..", MONTH)
_TIME = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: [AP]M)?(?:Z| ?[+-]\d\d:?\d\d)?"
STAMP = "|".join(
    [
        rf"\d{{4}}[-/.]\d\d[-/.]\d\d[T _]{_TIME}",
        rf"\d{{4}}年\d\d?月\d\d?日 {_TIME}",
        rf"\d\d?[-/ ]{MONTH}[-/ ]\d{{4}}[: ]{_TIME}",
        rf"\d\d?[/.]\d\d?[/.]\d{{4}},? {_TIME}",
        rf"{MONTH} +\d\d?,?(?: \d{{4}})? {_TIME}(?: 20\d\d\b)?",
    ]
)
EPOCH = r"\b1[0-9]{9}(?:[0-9]{3}){0,3}\b"  # in seconds, down to nanoseconds
_PARTS = re.compile(
    r"(.*?)[T _:](\d\d?):(\d\d):(\d\d)(?:[.,]\d+)?( [AP]M)?(?: ?([+-]\d\d):?(\d\d)|Z)?( \d{4})?$"
)
_LEAP_YEAR = 2000
_YEAR = 365.25 * 86_400


class Clock:
    """A stamp with no zone is taken as UTC, and one with no year as near the stamp before it."""

    def __init__(self) -> None:
        self.knows_year = False
        self.now = datetime(_LEAP_YEAR, 7, 1, tzinfo=UTC).timestamp()
        self._ticks = 0
        self.correction = 0
        """The years to add to all that was read before the first stamp that had one."""

    def read(self, stamp: str) -> float:
        """Lines with the same stamp, or with none that is legible, keep their order."""
        before = self.now
        self._ticks = self._ticks + 1 if self._read(stamp) == before else 0
        return self.now + self._ticks * 1e-6

    def _read(self, stamp: str) -> float:
        if stamp.isdigit():
            return self._advance(float(stamp[:10]), dated=True)
        if not (parts := _PARTS.match(stamp)):
            return self.now
        date, hour, minute, second, half, zone, zone_minutes, year = parts.groups()
        hours = int(hour) % 12 + 12 * (half == " PM") if half else int(hour)
        seconds = hours * 3600 + int(minute) * 60 + int(second)
        if zone:
            seconds -= int(zone) * 3600 + int(zone[0] + zone_minutes) * 60
        midnight, dated = _day(date + (year or ""), int(self.now // 86_400))
        return self.now if midnight is None else self._advance(midnight + seconds, dated=dated)

    def _advance(self, moment: float, *, dated: bool) -> float:
        if dated and not self.knows_year:
            self.knows_year, self.correction = True, round((moment - self.now) / _YEAR)
        self.now = moment
        return moment


@lru_cache(maxsize=1024)
def _day(date: str, today: int) -> tuple[float | None, bool]:
    """When the day began, and whether it names its year. Of several readings, the nearest."""
    numbers = [int(number) for number in re.findall(r"\d+", date)]
    if name := re.search(MONTH, date):
        this_year = 1970 + int(today / 365.25)
        years = numbers[1:] or range(this_year - 1, this_year + 2)
        readings = [(year, _MONTHS.index(name[0]) + 1, numbers[0]) for year in years]
    elif numbers[0] > 31:
        readings = [(numbers[0], numbers[1], numbers[2])]
    else:
        day_first = (numbers[2], numbers[1], numbers[0])
        readings = [day_first] + [(numbers[2], numbers[0], numbers[1])] * ("/" in date)
    moments = []
    for reading in readings:
        try:
            moments.append(datetime(*reading, tzinfo=UTC).timestamp())
        except ValueError:
            continue
    nearest = min(moments, key=lambda moment: abs(moment - today * 86_400), default=None)
    return nearest, len(numbers) > 1
