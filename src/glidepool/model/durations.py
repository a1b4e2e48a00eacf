"""Lengths of time as people type them."""

from __future__ import annotations

import re

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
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
    """Seconds, from `90`, `90s`, `30m`, `1.5h` or `2d`; None for anything else, or for zero."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([smhd]?)", text.strip().lower())
    return (float(match[1]) * _SECONDS[match[2]] or None) if match else None
