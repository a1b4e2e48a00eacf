"""From entries to sites."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

from glidepool.formats.factory.attributes import carry_attrs
from glidepool.formats.factory.draft import Draft, Note, Unusable, assignments
from glidepool.formats.factory.entries import Entry, is_true
from glidepool.formats.factory.gateways import carry_gateway, carry_submit_attrs
from glidepool.formats.factory.sizes import carry_sizes

_WORK_DIRS = {
    "Condor": "$_CONDOR_SCRATCH_DIR",
    "CONDOR": "$_CONDOR_SCRATCH_DIR",
    "OSG": "$OSG_WN_TMP",
    ".": "$PWD",
    "TMPDIR": None,
    "AUTO": None,
}
_FACTORY_MECHANICS = {
    "the limit on held pilots": r".*\.held",
    "pacing": r"(submit|remove|release)\.(cluster_size|max_per_cycle|sleep)",
    "slots_layout": r"submit\.slots_layout",
    "restrictions": r"restrictions\..*",
    "monitoring": r"verbosity|monitorgroup\..*|infosys_ref\..*",
    "the factory's own set-up": r"trust_domain|schedd_name|bosco_dir|max_jobs\.num_factories",
}


Objection = Callable[[dict[str, object]], str | None]
"""Given a site's table, says what `pool.toml` would refuse in it."""


class ImportedSite(NamedTuple):
    name: str
    entry: str
    files: list[str]
    comment: str
    settings: dict[str, object] | None
    """None if the entry was left out; its one note says why."""
    notes: list[Note]


def convert(
    entries: Iterable[Entry], objection: Objection, disabled: bool = False
) -> list[ImportedSite]:
    """With `disabled`, such entries become sites too, with a limit of no pilots."""
    sites: dict[str, ImportedSite] = {}
    for entry in entries:
        name = base = re.sub(r"[^A-Za-z0-9_.-]", "_", entry.name).lstrip("_.-")[:90] or "site"
        numbers = count(2)
        while name in sites:
            name = f"{base}-{next(numbers)}"
        draft = Draft(name, entry)
        comment = draft.fields.take("comment") or ""
        site = ImportedSite(name, entry.name, entry.files, comment, None, [])
        try:
            _fill(draft, disabled)
            _make_loadable(draft, objection)
            _report_the_rest(draft)
            sites[name] = site._replace(settings=draft.settings, notes=draft.notes)
        except Unusable as refusal:
            sites[name] = site._replace(notes=[Note(*refusal.args)])
    return list(sites.values())


def _fill(draft: Draft, even_if_disabled: bool) -> None:
    draft.fields.take("name")
    switch = draft.fields.take("enabled") or "True"
    if switch.lower() not in ("true", "false"):
        raise Unusable("malformed", f"enabled is {switch!r}, and must be True or False.")
    if not (is_true(switch) or even_if_disabled):
        raise Unusable("disabled (--disabled imports them)", "it is disabled.")
    carry_gateway(draft)
    carry_sizes(draft)
    if not is_true(switch):
        limit = draft.settings["max_pilots"]
        draft.set(max_pilots=0)
        draft.check("disabled, with max_pilots = 0", f"It is disabled. Its limit was {limit}.")
    work_dir = draft.fields.take("work_dir") or "."
    draft.set(work_dir=_WORK_DIRS.get(work_dir, work_dir))
    carry_submit_attrs(draft)
    carry_attrs(draft)


def _make_loadable(draft: Draft, objection: Objection) -> None:
    """Each adapter has rules of its own, and one bad table would spoil the whole file."""
    attrs = draft.attributes
    if problem := objection(draft.settings):
        raise Unusable("with settings that cannot be used", f"{problem.rstrip('.')}.")
    for option in list(draft.options):
        if problem := objection(draft.settings | {"submit_options": [option]}):
            draft.options.remove(option)
            draft.lose("some submit attributes", [option], f"({problem})")
    for name, value in list(attrs.items()):
        if problem := objection(draft.settings | {"attrs": {name: value}}):
            del attrs[name]
            draft.lose("attrs that cannot be set", [f"{name} = {value}"], f"({problem})")
    draft.set(submit_options=draft.options, attrs=attrs)


def _report_the_rest(draft: Draft) -> None:
    entry = draft.entry
    if entry.entry_set is not None:
        draft.check(
            "from an entry set",
            f"It shared its limits with the others of {entry.entry_set}; here each has its own.",
        )
    draft.lose(
        "their files and validation scripts",
        entry.lists.get("files", []),
        "Put such commands in setup or validate.",
    )
    draft.lose(
        "their rules for particular frontends",
        (
            f"{rule} for {frontend}"
            for rule in ("allow_frontends", "per_frontends")
            for frontend in entry.lists.get(rule, [])
        ),
        "A pool is one frontend.",
    )
    draft.lose(
        "their HTTP cache",
        assignments(draft.fields.take_matching("proxy_url")),
        "If nodes reach the outside only through a proxy, export https_proxy in setup.",
    )
    needless = [
        name for name, keys in _FACTORY_MECHANICS.items() if draft.fields.take_matching(keys)
    ]
    draft.lose("settings that have no counterpart", assignments(draft.fields.take_matching()))
    if needless:
        draft.notes.append(Note("", f"Not needed here: {', '.join(needless)}."))
