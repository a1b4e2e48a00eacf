"""Turns glideinWMS factory XML into the `[sites.NAME]` tables of `pool.toml`."""

from __future__ import annotations

import textwrap

import tomli_w

from glidepool.formats.factory.entries import FactoryError, read_entries
from glidepool.formats.factory.sites import ImportedSite, convert

__all__ = ["FactoryError", "ImportedSite", "as_toml", "convert", "read_entries"]

_WIDTH = 100


def as_toml(sites: list[ImportedSite]) -> str:
    """Each site with its notes above it, and last the entries that were left out."""
    blocks, left_out = [], []
    for site in sites:
        if site.settings is None:
            left_out.append(_comment(f"Left out {site.entry}: {site.notes[0].text}"))
            continue
        lines = [f"{site.entry}, from {', '.join(site.files)}", site.comment]
        lines += [note.text for note in site.notes]
        table = tomli_w.dumps({"sites": {site.name: site.settings}})
        blocks.append("".join(map(_comment, filter(None, lines))) + table)
    text = "\n".join(filter(None, [*blocks, "".join(left_out)]))
    # TOML's own escape, which keeps the value and cannot steer a terminal.
    return "".join(c if c.isprintable() or c in "\n\t" else f"\\U{ord(c):08x}" for c in text)


def _comment(text: str) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, "# ", "#   ", break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(text) + "\n"
