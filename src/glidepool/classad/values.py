"""What expressions evaluate to. Everything that Python has a type for uses that type."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, Final, Protocol, TypeAlias

if TYPE_CHECKING:
    from glidepool.classad.expr import Expr

INT_MIN: Final = -(2**63)
INT_MAX: Final = 2**63 - 1


class Special:
    """The type of UNDEFINED and ERROR."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


UNDEFINED: Final = Special("UNDEFINED")
ERROR: Final = Special("ERROR")


class AbsTime:
    """A moment: seconds since the epoch, and its time zone in seconds east of UTC."""

    __slots__ = ("offset", "seconds")

    def __init__(self, seconds: int, offset: int = 0) -> None:
        self.seconds, self.offset = seconds, offset

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is AbsTime and self.seconds == other.seconds and self.offset == other.offset
        )

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"AbsTime({self.seconds}, {self.offset})"


class RelTime:
    """A length of time."""

    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        self.seconds = float(seconds)

    def __eq__(self, other: object) -> bool:
        return type(other) is RelTime and self.seconds == other.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"RelTime({self.seconds})"


class Scope(Protocol):
    """All that evaluation needs of an ad. A dict with lower-case keys is one."""

    def get(self, key: str, /) -> Value | Expr | None:
        """The attribute whose lower-case name is `key`, or None if there is none."""


class Ad(MutableMapping[str, "Value | Expr"]):
    """Attributes by name, in any case. Names keep their first spelling and their order."""

    __slots__ = ("_names", "_values")

    def __init__(
        self, attributes: Mapping[str, Value | Expr] | Iterable[tuple[str, Value | Expr]] = ()
    ) -> None:
        self._names: dict[str, str] = {}
        self._values: dict[str, Value | Expr] = {}
        for name, value in attributes.items() if isinstance(attributes, Mapping) else attributes:
            self[name] = value

    def __getitem__(self, name: str) -> Value | Expr:
        return self._values[name.lower()]

    def __setitem__(self, name: str, value: Value | Expr) -> None:
        key = name.lower()
        self._names.setdefault(key, name)
        self._values[key] = value

    def __delitem__(self, name: str) -> None:
        key = name.lower()
        del self._names[key], self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and self._values == Ad(other)._values

    def __repr__(self) -> str:
        return f"Ad({dict(self)!r})"

    if not TYPE_CHECKING:  # Mapping.get has the right overloads, but is slow when a name is absent.

        def get(self, name, default=None, /):
            return self._values.get(name.lower(), default)

    def copy(self) -> Ad:
        return Ad(self)

    def evaluate(self, name: str, target: Scope | None = None, now: float | None = None) -> Value:
        """The value of one attribute, or UNDEFINED if there is none."""
        from glidepool.classad.api import lookup

        return lookup(self, name.lower(), target, now)


Value: TypeAlias = bool | int | float | str | list[Any] | Ad | Special | AbsTime | RelTime

NO_AD: Final[Scope] = {}


class Abandoned(Exception):
    """An evaluation is circular or past a limit. Its whole result is ERROR."""


def to_bytes(text: str) -> bytes:
    """HTCondor's strings are bytes: sizes, offsets, order and octal escapes all count those."""
    return text.encode(errors="surrogateescape")


def to_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
