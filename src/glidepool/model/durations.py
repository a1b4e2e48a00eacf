"""Lengths of time as people type them."""

from __future__ import annotations

import re

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"
_LENGTH = re.compile(_NUMBER + "|" + "".join(rf"(?:{_NUMBER}\s*{unit}\s*)?" for unit in "dhms"))
FLAVOURS = {
    "espresso": 20 * 60,
    "microcentury": 3600,
    "longlunch": 2 * 3600,
    "workday": 8 * 3600,
    "tomorrow": 86400,
    "testmatch": 3 * 86400,
    "nextweek": 7 * 86400,
}
"""CERN's names for lengths of job."""


def parse_duration(text: str) -> float | None:
    """Seconds, from `90`, `90s`, `1.5h`, `2d` or `1h30m`; None for anything else, or for zero."""
    text = text.strip().lower()
    parts = re.findall(rf"({_NUMBER})\s*([smhd]?)", text) if _LENGTH.fullmatch(text) else []
    return sum(float(number) * _SECONDS[unit] for number, unit in parts) or None
