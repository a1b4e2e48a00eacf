"""Attribute values and whole ads, to and from text and JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from glidepool.classad.expr import Expr, as_attribute, as_expr
from glidepool.classad.lexer import CONSTANTS, END, ParseError, read_number
from glidepool.classad.parser import Parser, parse
from glidepool.classad.printer import quote_name, unparse
from glidepool.classad.values import (
    INT_MAX,
    INT_MIN,
    UNDEFINED,
    AbsTime,
    Ad,
    RelTime,
    Special,
    Value,
)

_INFINITY = float("inf")


def parse_value(text: str, old_escapes: bool = False) -> Value | Expr:
    """The value if `text` is a scalar literal, or else the expression."""
    if text.isdigit():
        if len(text) < 19 and text.isascii() and (text[0] != "0" or text == "0"):
            return int(text)
    elif text[:1] == '"':
        body = text[1:-1]
        if '"' not in body and "\\" not in body and text[-1] == '"' and text != '"':
            return body
    elif text in CONSTANTS:
        return CONSTANTS[text]
    elif not text.strip("-.0123456789") and (number := read_number(text)) is not None:
        return number
    return as_attribute(parse(text, old_escapes))


def parse_values(texts: list[str]) -> list[Value | Expr | None]:
    """`parse_value` of each text, with None for an empty one."""
    values = _all_strings(texts) if texts and texts[0][:1] == '"' else _all_integers(texts)
    return values or [parse_value(text) if text else None for text in texts]


def _all_strings(texts: list[str]) -> list[Any] | None:
    joined = "\n".join(texts)
    count = len(texts)
    if "\\" in joined or joined.count('"') != 2 * count or joined.count("\n") != count - 1:
        return None
    bodies = joined[1:-1].split('"\n"')
    return bodies if len(bodies) == count and joined[-1] == '"' else None


def _all_integers(texts: list[str]) -> list[Any] | None:
    import json  # Its C scanner is the quickest way to read many integers.

    joined = ",".join(texts)
    if not joined.isascii() or joined.encode().translate(None, b"0123456789,"):
        return None
    try:
        numbers: list[int] = json.loads(f"[{joined}]")
    except ValueError:
        return None
    return numbers if len(numbers) == len(texts) and max(numbers, default=0) < 2**63 else None


def parse_ad(text: str) -> Ad:
    """One ad, written as `[a = 1; b = 2]` or with one `a = 1` on each line."""
    text = _without_mark(text)
    if not _is_bracketed(text):
        return Ad(pair for pair in _read_lines(text) if pair)
    parser = Parser(text, old_escapes=False)
    ad = _record_as_ad(parser.next_record())
    parser.expect(END)
    return ad


def parse_ads(text: str) -> list[Ad]:
    """The ads of a `-long` listing, which has blank lines between them, or of a run of `[...]`."""
    text = _without_mark(text)
    ads = []
    if _is_bracketed(text):
        parser = Parser(text, old_escapes=False)
        while not parser.accept(END):
            ads.append(_record_as_ad(parser.next_record()))
        return ads
    ads.append(Ad())
    for pair in _read_lines(text):
        if pair:
            ads[-1][pair[0]] = pair[1]
        elif ads[-1]:
            ads.append(Ad())
    return ads if ads[-1] else ads[:-1]


def _without_mark(text: str) -> str:
    """Blank out a byte-order mark, which keeps every position as it was."""
    return " " + text[1:] if text.startswith("\ufeff") else text


def _is_bracketed(text: str) -> bool:
    return text.lstrip().startswith(("[", "//", "/*"))


def _record_as_ad(record: Expr) -> Ad:
    return Ad(zip(record.label, map(as_attribute, record.operands), strict=True))


def _read_lines(text: str) -> Iterator[tuple[str, Value | Expr] | None]:
    """Each line's name and value, or None for a line that separates two ads."""
    start = 0
    for number, line in enumerate(text.split("\n"), 1):
        content = line.strip()
        if not content or content.startswith(("***", "--")):
            yield None
        elif content[0] != "#":
            name, equals, source = line.partition("=")
            name = name.strip()
            if name[:1] == name[-1:] == "'" and len(name) > 2:
                name = name[1:-1]
            elif not name.replace(".", "_").isidentifier():
                equals = ""
            if not equals:
                raise ParseError(
                    f"line {number}: expected Name = value, not {content[:40]!r}", start
                )
            try:
                yield name, parse_value(source.strip(), old_escapes=True)
            except ParseError as error:
                position = start + len(line) - len(source.lstrip()) + error.position
                raise ParseError(f"line {number}: {name}: {error}", position) from None
        start += len(line) + 1


def format_ad(ad: Mapping[str, Value | Expr]) -> str:
    """One `Name = value` on each line, as `condor_q -long` prints and `parse_ad` reads."""
    return "".join(f"{quote_name(name)} = {unparse(value, True)}\n" for name, value in ad.items())


def to_json(value: Value | Expr) -> Any:
    """The form that HTCondor's `-json` uses, ready for `json.dumps`."""
    if isinstance(value, Expr):
        if value.kind == "literal":
            return to_json(value.label)
        if value.kind == "list":
            return list(map(to_json, value.operands))
        if value.kind == "record":
            return dict(zip(value.label, map(to_json, value.operands), strict=True))
    elif isinstance(value, str | int) or (isinstance(value, float) and abs(value) < _INFINITY):
        return value
    elif value is UNDEFINED:
        return None
    elif isinstance(value, list):
        return list(map(to_json, value))
    elif isinstance(value, Mapping):
        return dict(zip(value, map(to_json, value.values()), strict=True))
    return f"/Expr({unparse(value)})/"


def from_json(data: Any) -> Value | Expr:
    """The reverse of `to_json`."""
    if isinstance(data, str) and data.startswith("/Expr(") and data.endswith(")/"):
        return parse_value(data[6:-2])
    return from_python(data, from_json)


def from_python(data: Any, convert: Callable[[Any], Value | Expr] | None = None) -> Value | Expr:
    """A Python value as an attribute: mappings become ads, and None becomes UNDEFINED."""
    convert = convert or from_python
    if isinstance(data, Mapping):
        return Ad({name: convert(member) for name, member in data.items()})
    if isinstance(data, list | tuple):
        items = list(map(convert, data))
        if any(isinstance(item, Expr) for item in items):
            return Expr("list", None, tuple(map(as_expr, items)))
        return items
    if data is None:
        return UNDEFINED
    if isinstance(data, bool | Expr | Special | AbsTime | RelTime):
        return data
    # Converting makes a member of an enumeration, or any other subclass, a plain value.
    if isinstance(data, str):
        return str.__str__(data)
    if isinstance(data, int) and INT_MIN <= data <= INT_MAX:
        return int(data)
    if isinstance(data, int | float):
        return float(data)
    raise TypeError(f"a ClassAd cannot hold a value of type {type(data).__name__}")
