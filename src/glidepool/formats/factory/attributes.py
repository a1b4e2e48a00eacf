"""An entry's attrs. Some describe the site to jobs; others steered glideinWMS's own pilot."""

from __future__ import annotations

import re

from glidepool.classad import ParseError, parse, unparse
from glidepool.formats.factory.draft import Draft, unquoted
from glidepool.formats.factory.entries import Attr

_STEERING = {
    "their HTCondor configuration": (
        r"CONDOR_.*|.*_DEBUG|USE_(CCB|MATCH_AUTH|SHARED_PORT)|CCB_.*|(ENABLE|PREFER)_IPV[46]|SEC_.*"
        r"|STARTD_.*|TCP_.*|UPDATE_.*|NETWORK_INTERFACE|NOT_RESPONDING_TIMEOUT|MAX_TIME_SKIP"
        r"|ENABLE_SSH_TO_JOB|RESERVED_DISK|GLIDEIN_(DEBUG_.*|Use_PGroups|DISK)",
        "The pilot runs no HTCondor.",
    ),
    "their gLExec settings": (r".*GLEXEC.*", "Jobs run as the pilot's account."),
    "their container and CVMFS settings": (
        r"(GLIDEIN_)?(SINGULARITY|APPTAINER)_.*|CVMFS_SRC|GLIDEIN_(USE_CVMFSEXEC|CVMFS)",
        "To insist on something that a node must have, use validate.",
    ),
    "their retirement times": (
        r"GLIDEIN_(Retire_Time.*|Job_M(ax|in)_Time|Max_Tail|Graceful_Shutdown)",
        "A pilot takes any job that fits what is left of its walltime.",
    ),
    "their overloading": (r"GLIDEIN_OVERLOAD_.*", "A pilot offers only what it was given."),
    "several nodes to a pilot": (r"GLIDEIN_NODES", "A pilot uses one node."),
    "their environment variables": (
        r"(LD_LIBRARY_|PYTHON)?PATH|X509_CERT_DIR|OSG_GRID",
        "Export them in setup.",
    ),
}
_START_EXPRESSIONS = ("GLIDEIN_Start", "GLIDEIN_Entry_Start", "GLIDEIN_Custom_Start")


def carry_attrs(draft: Draft) -> None:
    draft.set(start=_start(draft))
    for topic, (pattern, advice) in _STEERING.items():
        draft.lose(topic, _shown(draft.attrs.take_matching(pattern)), advice)
    given = draft.attrs.take_matching()
    values = {name: _constant(attr) for name, attr in given.items()}
    private = {name: attr for name, attr in given.items() if not attr.published}
    others = {n: a for n, a in given.items() if a.published and values[n] is None}
    draft.lose("their unpublished attrs", _shown(private), "They were for glideinWMS's scripts.")
    draft.lose("attrs that are not constants", _shown(others), "attrs takes only constants.")
    kept = {name: values[name] for name in given if name not in private | others}
    draft.lose(
        "attrs in their jobs' environment",
        (f"${name}" for name in kept if given[name].exported),
        "Jobs can match on these attrs, but have them as variables only if setup exports them.",
    )
    implied = {
        "GLIDEIN_Entry_Name": draft.entry.name,
        "GLIDEIN_Gatekeeper": draft.entry.fields["gatekeeper"],
        "GLIDEIN_GridType": draft.entry.fields.get("gridtype", "condor"),
    }
    if draft.name != draft.entry.name:
        implied["GLIDEIN_Site"] = draft.entry.name
    taken = set(map(str.lower, kept))
    draft.attributes |= {n: v for n, v in implied.items() if n.lower() not in taken} | kept


def _start(draft: Draft) -> str:
    clauses = []
    for name in _START_EXPRESSIONS:
        if text := draft.attr(name):
            try:
                clauses.append(unparse(parse(text)))
            except ParseError as error:
                draft.lose("their start expression", [f"{name} = {text}"], f"{error}.")
    return " && ".join(f"({clause})" if clauses[1:] else clause for clause in clauses)


def _constant(attr: Attr) -> bool | int | float | str | None:
    text = attr.value
    if "$(" in text:  # a macro, which only the factory or HTCondor could expand
        return None
    if attr.type == "string":
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", text):
        return float(text) if "." in text else int(text)
    return unquoted(text) if re.fullmatch(r'"[^"\\]*"', text) else None


def _shown(attrs: dict[str, Attr]) -> list[str]:
    return [f"{name} = {attr.value}" for name, attr in attrs.items()]
