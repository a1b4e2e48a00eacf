"""A site in the making. What a rule does not take from the entry is reported as left behind."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from glidepool.formats.factory.entries import Entry

Value = TypeVar("Value")


class Note(NamedTuple):
    topic: str
    """The same for all entries with this kind of note: it follows a count of sites."""
    text: str


class Unusable(Exception):
    """The entry cannot become a site. The arguments are those of a `Note`."""


class Leftovers(Generic[Value]):
    """Names are matched whatever their case, as HTCondor matches them."""

    def __init__(self, given: Mapping[str, Value]) -> None:
        self._items = {name.lower(): (name, value) for name, value in given.items()}

    def items(self) -> Iterable[tuple[str, Value]]:
        return self._items.values()

    def offer(self, name: str, value: Value) -> None:
        """Add one, unless there is one of that name."""
        self._items.setdefault(name.lower(), (name, value))

    def take(self, *names: str) -> Value | None:
        """Use all of these up, and return the first that is there."""
        found = [self._items.pop(key)[1] for key in map(str.lower, names) if key in self._items]
        return found[0] if found else None

    def take_matching(self, pattern: str = ".*") -> dict[str, Value]:
        keys = [key for key in self._items if re.fullmatch(pattern, key, re.IGNORECASE)]
        return dict(map(self._items.pop, keys))


class Draft:
    def __init__(self, name: str, entry: Entry) -> None:
        self.name, self.entry = name, entry
        self.fields = Leftovers({name: text for name, text in entry.fields.items() if text})
        self.attrs = Leftovers(entry.attrs)
        self.submit_attrs = Leftovers(entry.submit_attrs)
        self.settings: dict[str, object] = {}
        self.attributes: dict[str, object] = {}
        self.options: list[str] = []
        """These two become `attrs` and `submit_options`, less any that would be refused."""
        self.notes: list[Note] = []

    def set(self, **settings: object) -> None:
        self.settings |= {
            key: value for key, value in settings.items() if value not in (None, "", [])
        }

    def attr(self, name: str) -> str | None:
        attr = self.attrs.take(name)
        return attr.value if attr else None

    def number(self, name: str, text: str | None) -> int | None:
        """None, with a note, if there is text and it is not a whole number."""
        if text and not re.fullmatch(r"[0-9]{1,9}", text := unquoted(text)):
            self.check("with a number that could not be read", f"{name} is {text!r}: not a number.")
            return None
        return int(text) if text else None

    def check(self, topic: str, text: str) -> None:
        self.notes.append(Note(topic, f"Check: {text}"))

    def lose(self, topic: str, what: Iterable[str], advice: str = "") -> None:
        if listed := ", ".join(filter(None, what)):
            self.notes.append(
                Note(f"without {topic}", f"Not carried over: {listed}. {advice}".strip())
            )


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def assignments(values: Mapping[str, str]) -> list[str]:
    return [f"{name} = {value}" for name, value in values.items()]
