"""What `pool.toml` may say of an HTCondor site."""

from __future__ import annotations

import re

from glidepool.model.settings import AbsolutePath, Line, LocalPath
from glidepool.sites.runner import ShellSettings

_RESERVED = frozenset(
    {
        *("queue", "universe", "executable", "transfer_executable", "arguments", "initialdir"),
        *("output", "error", "should_transfer_files", "transfer_input_files"),
        *("leave_in_queue", "my.requirements", "my.glidepoolsite", "my.glidepoolpilot"),
    }
)
"""Submit commands on which starting a pilot once, finding it again or reading its log depends."""


class HTCondorSettings(ShellSettings, frozen=True, kw_only=True):
    schedd: Line | None = None
    """A remote schedd's name. Pilots' files are then spooled to it."""
    collector: Line | None = None
    """Where that name is looked up, if not in the submit host's own pool."""
    bin_dir: AbsolutePath | None = None
    """Where HTCondor's commands are, if not on the PATH."""
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    submit_options: tuple[Line, ...] = ()
    """Lines of a submit description."""
    proxy: LocalPath | None = None
    token_file: LocalPath | None = None
    token_command: str | None = None
    ca_dir: LocalPath | None = None
    """It is used where the commands run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, name in (("schedd", self.schedd), ("collector", self.collector)):
            if name is not None and not re.fullmatch(r"[^-\s/][^\s/]*", name):
                raise ValueError(
                    f"{key} must be one name, not {name!r}. An HTCondor-CE is reached with "
                    'schedd = "ce.example.org" and collector = "ce.example.org:9619"'
                )
        if self.collector and not self.schedd:
            raise ValueError("collector needs schedd, which for an HTCondor-CE is its host name")
        if self.token_file and self.token_command:
            raise ValueError("set token_file or token_command, not both")
        if self.account is not None and not re.fullmatch(r"[\w.@/:+-]+", self.account):
            raise ValueError(
                f"account must be an accounting group such as group_physics, not {self.account!r}"
            )
        for option in self.submit_options:
            _check_option(option)


def _check_option(option: str) -> None:
    assignment = re.fullmatch(r"\s*(\+?[\w.]+)\s*=.*(?<![\\\s])\s*", option)
    if not assignment:
        raise ValueError(
            f"each of submit_options must be a whole line such as 'priority = 5', not {option!r}"
        )
    if assignment[1].lower().replace("+", "my.") in _RESERVED:
        raise ValueError(f"submit_options cannot set {assignment[1]}: pilots depend on it")
