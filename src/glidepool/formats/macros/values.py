"""Numbers and booleans, which HTCondor lets any ClassAd expression stand for."""

from __future__ import annotations

from glidepool.classad import ERROR, Expr, ParseError, Value, parse_value
from glidepool.formats.macros.source import Invalid, shown


def evaluate(text: str) -> Value:
    """The value of an expression that stands alone; ERROR if it is no expression."""
    try:
        value = parse_value(text)
    except ParseError:
        return ERROR
    return value.evaluate(None, None) if isinstance(value, Expr) else value


def to_real(text: str) -> float:
    value = evaluate(text)
    if not isinstance(value, int | float):
        raise Invalid(f"{shown(text)} is not a number", number_fix(text))
    return float(value)


def to_integer(text: str) -> int:
    digits = text.strip()
    if digits.isascii() and digits.removeprefix("-").isdigit() and len(digits) < 19:
        return int(digits)
    value = evaluate(text)
    if not isinstance(value, int | float) or not abs(value) < 2**63:
        raise Invalid(f"{shown(text)} is not an integer", number_fix(text))
    return int(value)


def as_boolean(text: str) -> bool | None:
    word = text.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    value = evaluate(text)
    return bool(value) if isinstance(value, int | float) else None


def to_boolean(text: str) -> bool:
    value = as_boolean(text)
    if value is None:
        raise Invalid(
            f"{shown(text)} is neither true nor false", comment_fix(text) or "Write true or false"
        )
    return value


def comment_fix(text: str) -> str | None:
    return "Move the comment to a line of its own: a # in mid-line is data" if "#" in text else None


def number_fix(text: str) -> str:
    if "$(" in text:
        return "Give the expression a name of its own, and pass that name without $( )"
    return comment_fix(text) or "Write a number, or arithmetic on numbers"


def split_list(text: str) -> list[str]:
    """Words separated by commas or white space."""
    return text.replace(",", " ").split()


def split_commas(text: str) -> list[str]:
    return [entry for raw in text.split(",") if (entry := raw.strip(" \t\r\n"))]
