"""Dates, times and durations."""

import time
from collections.abc import Callable

from glidepool.classad.evaluation import Evaluation, clock
from glidepool.classad.expr import Expr
from glidepool.classad.library.conversions import to_integer, truncate
from glidepool.classad.library.registry import builtin
from glidepool.classad.operators import mismatch
from glidepool.classad.times import (
    DAY,
    calendar,
    local_time,
    parse_absolute,
    parse_duration,
    split_duration,
)
from glidepool.classad.values import ERROR, AbsTime, Ad, RelTime, Scope, Special, Value

_DATE_FIELDS = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_DURATION_FIELDS = ("Days", "Hours", "Minutes", "Seconds")
_MAX_FORMATTED = 1022


def _now(evaluation: Evaluation) -> AbsTime:
    return local_time(clock(evaluation.now))


def _time_of_day(moment: AbsTime) -> RelTime:
    return RelTime((moment.seconds + moment.offset) % DAY)


builtin("currentTime", lazy=True)(lambda evaluation, my, target: _now(evaluation))
builtin("dayTime", lazy=True)(lambda evaluation, my, target: _time_of_day(_now(evaluation)))
builtin("timeZoneOffset", lazy=True)(
    lambda evaluation, my, target: RelTime(_now(evaluation).offset)
)


def _defaulting_to_now(function: Callable[..., Value]) -> Callable[..., Value]:
    def apply(evaluation: Evaluation, my: Scope, target: Scope, *arguments: Expr) -> Value:
        if len(arguments) > 2:
            return ERROR
        values = [evaluation.part(argument, my, target) for argument in arguments]
        return evaluation.call(function, *values or [_now(evaluation)])

    return apply


def _seconds(value: Value | None) -> int | None:
    if isinstance(value, RelTime):
        return truncate(value.seconds)
    return truncate(value) if type(value) is int or type(value) is float else None


def absolute_time(value: Value, zone: Value | None = None) -> Value:
    seconds, offset = _seconds(value), _seconds(zone)
    if zone is not None and offset is None:
        return ERROR
    if isinstance(value, str):
        return parse_absolute(value) or ERROR
    if seconds is None:
        return value if isinstance(value, AbsTime) else mismatch(value)
    return local_time(seconds) if offset is None else AbsTime(seconds, offset)


@builtin("relTime")
def relative_time(value: Value) -> Value:
    if isinstance(value, str):
        seconds = parse_duration(value)  # HTCondor gives a plain real for a string.
        return ERROR if seconds is None else seconds
    if isinstance(value, AbsTime | RelTime):
        return RelTime(value.seconds)
    return RelTime(value) if type(value) is int or type(value) is float else mismatch(value)


def _as_moment(value: Value) -> Value:
    return local_time(truncate(value)) if type(value) is int or type(value) is float else value


@builtin("splitTime")
def split_time(value: Value) -> Value:
    value = _as_moment(value)
    if isinstance(value, AbsTime):
        fields = zip(_DATE_FIELDS, calendar(value), strict=False)
        return Ad([("Type", "AbsoluteTime"), *fields, ("Offset", value.offset)])
    if not isinstance(value, RelTime):
        return mismatch(value)
    parts: list[float] = [*split_duration(truncate(value.seconds))]
    parts[3] += abs(value.seconds) % 1
    if value.seconds < 0:
        parts[next((index for index, part in enumerate(parts) if part), 3)] *= -1
    return Ad([("Type", "RelativeTime"), *zip(_DURATION_FIELDS, parts, strict=True)])


def format_moment(value: Value, layout: Value = "%c") -> Value:
    if isinstance(value, Ad):  # As splitTime gives it.
        fields = [field if type(field := value.get(name)) is int else 0 for name in _DATE_FIELDS]
        value = parse_absolute("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(*fields)) or ERROR
    value = _as_moment(value)
    if not isinstance(value, AbsTime) or not isinstance(layout, str):
        return ERROR
    try:
        text = time.strftime(layout[:_MAX_FORMATTED], calendar(value)[:])
    except ValueError:
        return ERROR
    return text[:_MAX_FORMATTED]


builtin("absTime", lazy=True)(_defaulting_to_now(absolute_time))
builtin("formatTime", lazy=True)(_defaulting_to_now(format_moment))


@builtin("interval")
def interval(value: Value) -> Value:
    """Seconds as days+hh:mm:ss, without the leading fields that are zero."""
    total = to_integer(value)
    if isinstance(total, Special):
        return ERROR
    days, hours, minutes, seconds = split_duration(total)
    text = f"{days}+{hours:02}:{minutes:02}:{seconds:02}".lstrip("0+:") or "0"
    return "-" + text if total < 0 else text


def _declare_field(name: str, of_date: int | None, of_duration: int | None, shift: int = 0) -> None:
    def apply(value: Value) -> Value:
        if isinstance(value, AbsTime) and of_date is not None:
            field: int = calendar(local_time(value.seconds))[of_date] + shift
            return field % 7 if name == "getDayOfWeek" else field
        if isinstance(value, RelTime) and of_duration is not None:
            field = split_duration(truncate(value.seconds))[of_duration]
            return -field if value.seconds < 0 else field
        return ERROR

    builtin(name)(apply)


_declare_field("getYear", 0, None)
_declare_field("getMonth", 1, None)
_declare_field("getDayOfMonth", 2, None)
_declare_field("getDayOfWeek", 6, None, shift=1)
_declare_field("getDayOfYear", 7, None, shift=-1)
_declare_field("getDays", None, 0)
_declare_field("getHours", 3, 1)
_declare_field("getMinutes", 4, 2)
_declare_field("getSeconds", 5, 3)
