"""Why a parse failed, in words that name the likely fix."""

import re

from glidepool.classad.lexer import END

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CURLY_QUOTES = "\u201c\u201d\u2018\u2019\u201e"
_MEANT = {
    "and": "&&",
    "or": "||",
    "=>": ">=",
    "=<": "<=",
    "<>": "!=",
    "===": "=?=",
    "!==": "=!=",
    "\u2260": "!=",
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2013": "-",
    "\u2212": "-",
}
_UNIT = r"(?i:[kmgt](i?b)?)"


def diagnose(tokens: list[str], at: int, wanted: str) -> tuple[int, str]:
    """The token to blame and the message, when `tokens[at]` is not what the parser `wanted`."""
    token = tokens[at]
    before = tokens[at - 1] if at else END
    after = tokens[at + 1] if token != END else END
    for typed in (token + after, before + token, token.lower()):
        if typed in _MEANT:
            return at, f"'{typed}' is not an operator; write {_MEANT[typed]}"
    if hint := _hint(before, token, wanted):
        return at, hint
    if token == END or token in _CLOSERS.values():
        opener = _innermost_open(tokens[:at])
        if opener is None and token != END:
            return at, f"'{token}' closes no bracket; remove it or add the opening one"
        if opener is not None and token != (closer := _CLOSERS[tokens[opener]]):
            return opener, f"'{tokens[opener]}' is never closed; add '{closer}'"
    found = _show(token) if token else "the end of the expression"
    return at, f"expected {wanted}{f' after {_show(before)}' if before else ''}, but found {found}"


def _hint(before: str, token: str, wanted: str) -> str | None:
    if token == END:
        return None if before else "the expression is empty"
    if token == "=":
        return "'=' cannot be used here; write == to compare"
    if token in _CURLY_QUOTES:
        return f'{token} is a curly quote; write a straight one (")'
    if token.startswith("/*"):
        return "the comment that starts here has no closing */"
    if token == "#":
        return "'#' starts a comment only at the start of a line; move the comment to its own line"
    if token == "$":
        return "'$' cannot be used here; a $(macro) was not expanded, or text needs double quotes"
    if before.lower() == "not":
        return "'not' is not an operator; write !"
    if wanted == "a number":
        return _number_hint(token)
    if before[-1:].isdigit() and re.fullmatch(_UNIT, token):
        return _number_hint(f"{before} {token}")
    if len(token) == 1 and not (token.isascii() and token.isprintable()):
        return (
            f"the character U+{ord(token):04X} is allowed only inside a string; retype or remove it"
        )
    return None


def _number_hint(token: str) -> str:
    if re.fullmatch(rf"[\d.]+ ?{_UNIT}", token):
        fix = "expressions have no units, so write Memory in MiB and Disk in KiB"
    elif token.isdigit():
        fix = "remove the leading zero, or put text in double quotes"
    elif re.fullmatch(r"\d+\.", token):
        fix = f"write {token[:20]}0"
    else:
        fix = "put text in double quotes"
    return f"{_show(token)} is not a number; {fix}"


def _innermost_open(tokens: list[str]) -> int | None:
    opened = []
    for index, token in enumerate(tokens):
        if token in _CLOSERS:
            opened.append(index)
        elif token in _CLOSERS.values():
            opened.pop()
    return opened[-1] if opened else None


def _show(token: str) -> str:
    return repr(token if len(token) <= 40 else token[:37] + "...")
