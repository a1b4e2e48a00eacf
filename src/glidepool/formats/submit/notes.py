"""What a submission has to say to its author: errors, warnings and unsupported settings."""

from __future__ import annotations

from typing import NamedTuple

from glidepool.formats.macros import Invalid, Where


class SubmitError(ValueError):
    def __init__(self, file: str, line: int | None, cause: str, fix: str) -> None:
        super().__init__(file, line, cause, fix)
        self.file, self.line, self.cause, self.fix = file, line, cause, fix

    def __str__(self) -> str:
        return _sentence(Where(self.file, self.line), f"{self.cause}. {self.fix}")


class Unsupported(NamedTuple):
    """A setting that is in the job's ad, but that Glidepool does not act on."""

    message: str
    file: str
    line: int | None
    changes_result: bool
    """Running the job without it would give a wrong result."""

    def __str__(self) -> str:
        return _sentence(Where(self.file, self.line), self.message)


def _sentence(where: Where, text: str) -> str:
    return f"{where}: {text}" + ("" if text.endswith((".", "?", "!")) else ".")


class Notes:
    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._warnings: dict[str, tuple[str, set[str]]] = {}
        self.unsupported: dict[str, Unsupported] = {}

    def warn(self, where: Where, text: str, kind: str | None = None, subject: str = "") -> None:
        """Warnings of one kind are told once, with a count of the other subjects."""
        key = kind or f"{where}{text}"
        if key not in self._warnings:
            self._warnings[key] = (_sentence(where, text), set())
        self._warnings[key][1].add(subject)

    def fault(self, error: Invalid, kind: str | None = None) -> None:
        """A likely mistake that HTCondor lets through."""
        if self._strict:
            raise error
        assert error.where
        self.warn(error.where, f"{error.cause}. {error.fix}", kind, error.cause)

    def lacks(self, where: Where, message: str, changes_result: bool) -> None:
        self.unsupported.setdefault(message, Unsupported(message, *where, changes_result))

    @property
    def warnings(self) -> list[str]:
        return [
            f"{text} ({len(subjects) - 1:,} more like this.)" if len(subjects) > 1 else text
            for text, subjects in self._warnings.values()
        ]
