"""Absolute and relative times as text."""

import math
import re
import time

from glidepool.classad.values import AbsTime, RelTime

DAY = 86400

# Any one of the fields may be left off the end, and anything but digits may come between them.
_DATE = r"\D*(\d{4})" + r"(?:\D*+(\d\d))?" * 5 + r"\D*"
_ZONE = r"(?:[zZ]\s*|([-+])(\d\d):?(\d\d))\Z"
# Read backwards, because the last field is always the seconds: "1+02:03:04", "3:04", "1d 2h".
_REVERSED_DURATION = (
    r"\s*+(?:(?:[sS]|(?=\d))\s*+(\d*+(?:\.\d*+)?))?\s*+(?:[mM:]\s*+(\d{0,18}))?"
    r"\s*+(?:[hH:]\s*+(\d{0,18}))?\s*+(?:[dD+]\s*+(\d{0,18}))?\s*+(-)?\s*+"
)


def calendar(moment: AbsTime) -> time.struct_time:
    """The date and time on the clocks of the moment's own zone, within the years 1 to 9999."""
    return time.gmtime(min(max(moment.seconds + moment.offset, -62135596800), 253402300799))


def local_time(seconds: int) -> AbsTime:
    representable = min(max(seconds, -(2**40)), 2**40)
    return AbsTime(seconds, time.localtime(representable).tm_gmtoff)


def split_duration(seconds: int) -> tuple[int, int, int, int]:
    """Days, hours, minutes and seconds, ignoring the sign."""
    days, rest = divmod(abs(seconds), DAY)
    return days, rest // 3600, rest // 60 % 60, rest % 60


def format_time(value: AbsTime | RelTime) -> str:
    if isinstance(value, AbsTime):
        hours, minutes = divmod(abs(value.offset) // 60, 60)
        zone = f"{'+' if value.offset > 0 else '-'}{hours:02}:{minutes:02}"
        return time.strftime("%Y-%m-%dT%H:%M:%S", calendar(value)) + zone
    if not math.isfinite(value.seconds):
        return str(value.seconds)
    days, hours, minutes, seconds = split_duration(int(value.seconds))
    text = f"{seconds + abs(value.seconds) % 1:02g}"
    if days or hours or minutes:
        text = f"{minutes:02}:{text}"
    if days or hours:
        text = f"{hours:02}:{text}"
    return ("-" if value.seconds < 0 else "") + (f"{days}+" if days else "") + text


def parse_absolute(text: str) -> AbsTime | None:
    from calendar import timegm

    zone = re.search(_ZONE, text, re.ASCII)
    date = re.fullmatch(_DATE, text[: zone.start()] if zone else text, re.ASCII)
    if not date:
        return None
    year, month, day, hour, minute, second = (int(field or 0) for field in date.groups())
    years, month = divmod(year * 12 + (month - 1 if date[2] else 0), 12)
    if not 1 <= years <= 9999:
        return None
    clock = timegm((years, month + 1, 1, hour, minute, second)) + (day - 1) * DAY
    if zone is None:
        offset = local_time(clock - local_time(clock).offset).offset
    elif zone[1] is None:
        offset = 0
    else:
        offset = (int(zone[2]) * 3600 + int(zone[3]) * 60) * (-1 if zone[1] == "-" else 1)
    return AbsTime(clock - offset, offset)


def parse_duration(text: str) -> float | None:
    match = re.fullmatch(_REVERSED_DURATION, text[::-1], re.ASCII)
    if not match:
        return None
    seconds, minutes, hours, days = (
        float(field[::-1]) if field.strip(".") else 0 for field in match.groups("")[:4]
    )
    total = days * DAY + hours * 3600 + minutes * 60 + seconds
    return float(-total if match[5] else total)
