"""Regular expressions. RE2 runs them, so that no pattern takes more than linear time."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from glidepool.classad.evaluation import MAX_WORK
from glidepool.classad.library.registry import builtin
from glidepool.classad.library.stringlists import DELIMITERS, items_of
from glidepool.classad.operators import mismatch
from glidepool.classad.values import ERROR, UNDEFINED, Abandoned, Value, to_bytes, to_text

# Each search of a replaceAll may read the whole string, so their product needs its own limit.
_MAX_SCANNED = 2**28
_MAX_REPLACEMENTS = 50_000
# With the x option, space and comments are dropped everywhere but in escapes and classes.
_LAYOUT = rb"(?s)(\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?)|\s+|#[^\n]*"


@lru_cache(256)
def compile_pattern(pattern: str, options: str) -> Any:
    """A pattern that matches bytes, as HTCondor's do, or None if RE2 cannot compile it."""
    import re2

    settings = re2.Options()
    settings.log_errors = False
    settings.encoding = re2.Options.Encoding.LATIN1
    settings.max_mem = 2**20
    source = to_bytes(pattern)
    if "x" in options:
        source = re.sub(_LAYOUT, rb"\1", source)
    flags = "".join(flag for flag in "ims" if flag in options)
    try:
        return re2.compile(f"(?{flags})".encode() + source if flags else source, settings)
    except re2.error:
        return None


@builtin("regexp")
def matches(pattern: Value, text: Value, options: Value = "") -> Value:
    if not (isinstance(pattern, str) and isinstance(text, str) and isinstance(options, str)):
        return mismatch(pattern, text, options)
    compiled = compile_pattern(pattern, options)
    return ERROR if compiled is None else compiled.search(to_bytes(text)) is not None


@builtin("regexpMember")
def matches_member(pattern: Value, items: Value, options: Value = "") -> Value:
    if not (isinstance(pattern, str) and isinstance(items, list) and isinstance(options, str)):
        return mismatch(pattern, items, options)
    for item in items:
        outcome = matches(pattern, item, options)
        if outcome is True or outcome is ERROR:
            return outcome
    return UNDEFINED if UNDEFINED in items else False


@builtin("stringList_regexpMember")
def matches_listed(
    pattern: Value, text: Value, delimiters: Value = DELIMITERS, options: Value = ""
) -> Value:
    if not (isinstance(text, str) and isinstance(delimiters, str) and isinstance(options, str)):
        return ERROR
    if not isinstance(pattern, str) or compile_pattern(pattern, options.lower()) is None:
        return ERROR
    items = items_of(text, delimiters)
    return matches_member(pattern, items, options.lower()) if items else UNDEFINED


def _substitution(implied: str) -> Callable[..., Value]:
    def apply(pattern: Value, text: Value, template: Value, options: Value = "") -> Value:
        if (
            isinstance(pattern, str)
            and isinstance(text, str)
            and isinstance(template, str)
            and isinstance(options, str)
        ):
            return _substitute(pattern, to_bytes(text), to_bytes(template), options + implied)
        return mismatch(pattern, text, template, options)

    return apply


def _substitute(pattern: str, text: bytes, template: bytes, options: str) -> Value:
    """Option f keeps the text around a match, and option g goes on after the first."""
    compiled = compile_pattern(pattern, options)
    if compiled is None:
        return ERROR
    first, *rest = re.split(rb"\\(\d)", template)
    references = list(zip(map(int, rest[::2]), rest[1::2], strict=True))
    output, position, work = bytearray(), 0, 0
    for match in _occurrences(compiled, text, "g" in options):
        if "g" in options and match.start() == len(text):
            return ERROR  # HTCondor fails when it steps past an empty match at the very end.
        groups = [match[0], *match.groups()]
        while groups[-1] is None:
            groups.pop()
        output += text[position : match.start()] + first if "f" in options else first
        for number, following in references:
            if number >= len(groups):
                return ERROR
            output += (groups[number] or b"") + following
            work += 16
            if len(output) + work > MAX_WORK:
                raise Abandoned
        if len(output) > MAX_WORK:
            raise Abandoned
        position = match.end()
    return to_text(bytes(output + text[position:] if "f" in options else output))


def _occurrences(compiled: Any, text: bytes, every: bool) -> Iterator[Any]:
    position = 0
    for _ in range(min(_MAX_REPLACEMENTS, _MAX_SCANNED // (len(text) + 1))):
        match = compiled.search(text, position)
        if match:
            yield match
        if not (match and every):
            return
        position = max(match.end(), match.start() + 1)
    raise Abandoned


builtin("regexps")(_substitution(""))
builtin("replace")(_substitution("f"))
builtin("replaceAll")(_substitution("fg"))
