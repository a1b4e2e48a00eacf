"""Argument types for points in time. What could be read in two ways is refused."""

from __future__ import annotations

import re
import time
from argparse import ArgumentTypeError
from datetime import date, datetime
from typing import NamedTuple

from glidepool.model.durations import parse_duration

_GRACE_SECONDS = 60
"""The current minute is not yet the past."""


class Moment(NamedTuple):
    at: float
    is_delay: bool


def length_with_unit(text: str) -> float:
    if (length := _length(text)) is None:
        raise ArgumentTypeError(f"{text!r} is not a length with a unit, such as 90m, 2h or 1d")
    return length


def future_moment(text: str) -> Moment:
    text = text.strip()
    if (delay := 0.0 if text == "now" else _length(text.removeprefix("+"))) is not None:
        return Moment(time.time() + delay, is_delay=True)
    when = _date_and_time(text)
    if when.tzinfo is None and when.timestamp() != when.replace(fold=1).timestamp():
        raise ArgumentTypeError(
            f"the clocks change around {text!r}, so it comes twice or never: add its offset, "
            f"as in {when.astimezone().isoformat(timespec='minutes')}"
        )
    if when.timestamp() < time.time() - _GRACE_SECONDS:
        raise ArgumentTypeError(
            f"{when:%Y-%m-%d %H:%M} has passed; here it is {time.strftime('%Y-%m-%d %H:%M %Z')}"
        )
    return Moment(when.timestamp(), is_delay=False)


def _length(text: str) -> float | None:
    """A bare number could be seconds, hours, a time of day or a date."""
    return parse_duration(text) if text[-1:].isalpha() else None


def _date_and_time(text: str) -> datetime:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        raise ArgumentTypeError(f"{text!r} needs a time of day, as in {text}T00:00")
    match = re.fullmatch(r"(?:(2\d{3}-\d\d-\d\d)[T ])?(\d\d?)(:\d\d.*)", text.upper())
    problem = ""
    if match:
        try:
            return datetime.fromisoformat(f"{match[1] or date.today()}T{match[2]:0>2}{match[3]}")
        except ValueError as error:
            problem = "" if "isoformat" in str(error) else f" ({error})"
    raise ArgumentTypeError(
        f"{text!r} is not a time{problem}: write YYYY-MM-DD HH:MM, HH:MM for today, "
        "or a delay such as 2h"
    )
