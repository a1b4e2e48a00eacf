"""An ARC site's settings, and the job description (xRSL) that they make."""

from __future__ import annotations

import math
import re

from glidepool.model.settings import Line, LocalPath
from glidepool.sites.rest import RestSettings, https_url

SCRIPT, LOG = "pilot.sh", "pilot.log"

_RESERVED = re.compile(
    r"\(\s*(jobname|executable|arguments|inputfiles|outputfiles|stdout|stderr|rerun)\s*=", re.I
)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_ATTRIBUTE = re.compile(r"\(\s*(\w+)\s*[=<>!]")


class ArcSettings(RestSettings, frozen=True, kw_only=True):
    proxy: LocalPath | None = None
    partition: Line | None = None
    qos: Line | None = None
    """ARC's `priority`, the nearest thing that it has."""
    runtime_environments: tuple[Line, ...] = ()
    """Each a name, and then any arguments."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.proxy or self.token_file or self.token_command):
            raise ValueError("an ARC site needs proxy, token_file or token_command")
        if self.qos and not (self.qos.isdecimal() and 1 <= int(self.qos) <= 100):
            raise ValueError('qos is the priority at an ARC site, from "1" to "100"')
        for entry in self.runtime_environments:
            # The CE pastes these into a shell script, between double quotes, with printf.
            if not entry.strip() or set(entry) & set('"$`\\%'):
                raise ValueError(
                    f"runtime_environments: {entry!r} must be a name and any arguments, "
                    'without " $ ` \\ or %, which ARC cannot pass on as text'
                )
        if self.gpus and not (self.partition or self.runtime_environments or self.submit_options):
            raise ValueError(
                "ARC has no way to ask for GPUs by number: "
                "set the partition or runtime_environments that gives them at this site"
            )
        for option in self.submit_options:
            _check_option(option)

    @property
    def rest_url(self) -> str:
        url = https_url(self.url).removesuffix("/rest/1.0")
        has_path = "/" in url.removeprefix("https://")
        return f"{url}/rest/1.0" if has_path else f"{url}/arex/rest/1.0"


def _check_option(option: str) -> None:
    bare = _QUOTED.sub("", option).strip()
    if not (_ATTRIBUTE.match(bare) and bare.endswith(")") and bare.count("(") == bare.count(")")):
        raise ValueError(
            f"submit_options: {option!r} is not xRSL, such as '(architecture=\"x86_64\")'"
        )
    if reserved := _RESERVED.search(bare):
        raise ValueError(f"submit_options cannot set {reserved[1]}, which the pilot needs")


def describe(settings: ArcSettings, name: str, script_bytes: int) -> str:
    """In the server's own dialect of xRSL: times are in seconds, and there is no `join`."""
    simple = {
        "jobname": name,
        "executable": "/bin/sh",
        "arguments": SCRIPT,
        "stdout": LOG,
        "stderr": LOG,
        "rerun": 0,
        "count": settings.cpus,
        "countpernode": settings.cpus,
        "memory": math.ceil(settings.memory_mib / settings.cpus),  # ARC's is for each core.
        "disk": settings.disk,
        "walltime": math.ceil(settings.walltime),
        "queue": settings.partition,
        "priority": settings.qos,
    }
    raw = "".join(settings.submit_options)
    overridden = {key.lower() for key in _ATTRIBUTE.findall(_QUOTED.sub("", raw))}
    relations = [
        *(
            f"({key}={_quote(value)})"
            for key, value in simple.items()
            if value is not None and key not in overridden
        ),
        # Given the size, ARC will not run part of a script.
        f"(inputfiles=({_quote(SCRIPT, script_bytes)}))",
        f"(outputfiles=({_quote(LOG, '')}))",
        *(f"(runtimeenvironment={_quote(*rte.split())})" for rte in settings.runtime_environments),
    ]
    return f"&{''.join(relations)}{raw}"


def _quote(*values: object) -> str:
    return " ".join('"' + str(value).replace('"', '""') + '"' for value in values)
