"""How an entry is reached: its kind, address and credential, and what it asks of the site."""

from __future__ import annotations

import re
from collections.abc import Callable

from glidepool.formats.factory.draft import Draft, Unusable, assignments, unquoted

_BATCH_KINDS = {"slurm": "slurm", "sge": "gridengine", "condor": "htcondor"}
_RSL_RELATION = re.compile(r"""\(\s*(\w+)\s*=((?:"[^"]*"|'[^']*'|[^()"'])*)\)""")
_CREDENTIALS = "for which you must supply a credential"


def carry_gateway(draft: Draft) -> None:
    gridtype = " ".join((draft.fields.take("gridtype") or "condor").lower().split())
    if gridtype not in _GATEWAYS:
        raise Unusable(f"of gridtype {gridtype}", f"there is no adapter for gridtype {gridtype}.")
    if not (gatekeeper := draft.fields.take("gatekeeper")):
        raise Unusable("malformed", "it has no gatekeeper.")
    methods = (draft.fields.take("auth_method") or "grid_proxy").lower().split("+")
    _GATEWAYS[gridtype](draft, gridtype, gatekeeper.split())
    if gridtype.startswith("batch"):
        draft.check(_CREDENTIALS, f"`ssh {draft.settings['ssh']}` must log in without a prompt.")
    elif "scitoken" in methods:
        draft.set(token_file=f"credentials/{draft.name}.token")
        draft.check(_CREDENTIALS, "Put a token in token_file, or use token_command instead.")
    else:
        draft.set(proxy="credentials/proxy.pem")
        draft.check(_CREDENTIALS, "Put an X.509 proxy in the file that proxy names.")
    if "project_id" in methods:
        draft.check(
            "that need an account", "The frontend named the project to charge: set account."
        )


def _htcondor_ce(draft: Draft, gridtype: str, words: list[str]) -> None:
    if len(words) != 2:
        raise Unusable("malformed", "its gatekeeper must be a schedd and a collector.")
    if not re.fullmatch(r"(\[.*\]|[^:]*)(:[0-9]+(\?.*)?)?", words[1]):
        raise Unusable("malformed", f"its collector, {words[1]}, is not HOST or HOST:PORT.")
    draft.set(kind="htcondor", schedd=words[0], collector=words[1])


def _arc(draft: Draft, gridtype: str, words: list[str]) -> None:
    url = " ".join(words)
    if gridtype == "nordugrid":
        url = re.sub(r"^\w+://|[:/].*", "", url)
        draft.check(
            "moved from ARC's GridFTP to its REST interface",
            "The entry used GridFTP. The url assumes that the CE also serves REST on port 443.",
        )
    draft.set(kind="arc", url=url if "://" in url else f"https://{url}")
    _read_rsl(draft)


def _over_ssh(draft: Draft, gridtype: str, words: list[str]) -> None:
    destination, port = re.subn(r":[0-9]+$", "", words[0])
    draft.set(kind=_BATCH_KINDS[gridtype.split()[1]], ssh=destination)
    draft.set(ssh_options=["-p", words[0].rpartition(":")[2]] if port else None)
    draft.lose("their BOSCO options", [" ".join(words[1:])])


_GATEWAYS: dict[str, Callable[[Draft, str, list[str]], None]] = {
    "condor": _htcondor_ce,
    "arc": _arc,
    "nordugrid": _arc,
    **{f"batch {system}": _over_ssh for system in _BATCH_KINDS},
}


def _read_rsl(draft: Draft) -> None:
    """Restate it as the submit attributes that newer entries use for the same things."""
    commands = {"queue": "batch_queue", "count": "request_cpus", "memory": "request_memory"}
    commands |= {"walltime": "batch_runtime"}
    rsl = draft.fields.take("rsl") or ""
    environments = (draft.submit_attrs.take("arc_rte") or "").split(",")
    for relation in _RSL_RELATION.finditer(rsl):
        name, value = relation[1].lower(), unquoted(relation[2].strip())
        if name in commands:
            draft.submit_attrs.offer(commands[name], value)
        elif name == "runtimeenvironment":
            environments.append(value)
        elif name != "countpernode":  # A pilot's cores are always on one node.
            draft.options.append(relation[0])
    draft.lose("part of their rsl", [_RSL_RELATION.sub("", rsl).strip("& ")])
    draft.set(runtime_environments=[*dict.fromkeys(filter(None, map(str.strip, environments)))])

    resources = draft.submit_attrs.take("arc_resources") or ""
    if walltime := re.search(r"(?i)<WallTime>([0-9]+)</WallTime>", resources):
        draft.submit_attrs.offer("batch_runtime", walltime[1])
    rest = re.sub(r"(?i)<(WallTime|countpernode)>[0-9]+</\1>", "", resources).strip()
    draft.lose("some submit attributes", [rest and f"arc_resources = {rest}"])


def carry_submit_attrs(draft: Draft) -> None:
    """Those that are left when the sizes have been taken."""
    attrs, kind = draft.submit_attrs, draft.settings["kind"]
    # The factory expanded these from its own environment, and added its own attributes to a pilot.
    lost = {n: v for n, v in attrs.items() if re.search(r"\$\w*\(|\bGlidein[A-Z]", f"{n} {v}")}
    attrs.take(*lost)
    draft.set(partition=unquoted(attrs.take("batch_queue", "+remote_queue", "+queue") or ""))
    if kind != "arc":
        draft.set(account=unquoted(attrs.take("batch_project", "+BatchProject") or ""))
    if kind == "htcondor":
        # The factory's own schedd stripped `remote_` as it passed a pilot on.
        lines = assignments(attrs.take_matching())
        draft.options += [re.sub(r"(?i)^\+remote_", "+", line) for line in lines]
    elif kind != "arc" and (raw := attrs.take("batch_extra_submit_args", "+BatchExtraSubmitArgs")):
        draft.options.append(unquoted(raw))
    draft.lose("some submit attributes", assignments(lost | attrs.take_matching()))
    if kind == "arc" and draft.settings.get("gpus"):
        draft.check(
            "whose GPUs depend on their queue",
            "ARC cannot ask for GPUs by number: the partition or a runtime environment must.",
        )
