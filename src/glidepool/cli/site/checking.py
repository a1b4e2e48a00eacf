"""`site check`."""

from __future__ import annotations

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from typing import Any, TextIO

from glidepool.cli.options import SOFTWARE_OPTIONS, add_json, seconds
from glidepool.cli.site.pilots import log_text
from glidepool.cli.terminal import printable, remark, say, warn
from glidepool.cli.wording import duration
from glidepool.client.pool import Pool
from glidepool.client.trials import Check
from glidepool.model.siteapi import SitePilot

_LOG_LINES = 20


def site_check_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME[/SHAPE] [options] [-- COMMAND [ARGUMENT ...]]"
    parser.set_defaults(command=None)
    parser.add_argument("site", metavar="NAME[/SHAPE]", help="a site; it may be down or paused")
    parser.add_argument(
        "--timeout", metavar="TIME", type=seconds, help="give up after this long: 90s, 15m, 2h"
    )
    for flag, (command, metavar, meaning) in SOFTWARE_OPTIONS.items():
        parser.add_argument(flag, dest=command, metavar=metavar, help=meaning)
    add_json(parser)
    parser.epilog = """A COMMAND runs on the trial pilot as a job would, with the site's environment
and not yours. The pilot takes no other job, and leaves. The exit status is 0
only if it joins and the command succeeds."""


def site_check(pool: Pool, args: Namespace) -> int:
    options = (command for command, _, _ in SOFTWARE_OPTIONS.values())
    commands = {command: value for command in options if (value := getattr(args, command))}
    if not args.command and (commands or args.command is not None):
        args.usage_error(f"give a command, as in: glidepool site check {args.site} -- hostname")
    steps = _Steps(sys.stderr if args.json or args.command else sys.stdout)
    try:
        check = pool.sites.check(
            args.site, args.command, commands=commands, timeout=args.timeout, on_change=steps.update
        )
    except KeyboardInterrupt:
        site = args.site.partition("/")[0]
        warn(f"\nGave the trial pilot up. To see it go: glidepool site pilots {site}")
        raise
    if args.json:
        print(json.dumps(check._asdict()))
    elif check.job:
        _report_command(check, args.site)
    elif check.ok:
        _print_advertised(check.pilot.get("machine", {}))
        say(f"{args.site} works.")
    else:
        _explain(check)
    return 0 if check.ok else 1


class _Steps:
    """Prints each step once, in order, even if several have passed since the last look."""

    def __init__(self, to: TextIO) -> None:
        self._to = to
        self._told: set[str] = set()

    def update(self, pilot: SitePilot) -> None:
        submitted, started = pilot["submitted"], pilot["started"]

        def tell(step: str, at: float, text: str) -> None:
            if step not in self._told:
                self._told.add(step)
                clock = time.strftime("%H:%M:%S", time.localtime(at))
                elapsed = f"+{duration(max(at - submitted, 0))}"
                say(printable(f"{clock} {elapsed:>7}  {text}"), self._to)

        tell("sent", submitted, f"Submitting trial pilot {pilot['id']} to {pilot['site']}")
        if pilot["batch_id"]:
            at = started or pilot["ended"] or time.time()
            tell("accepted", at, f"Submitted: its batch id is {pilot['batch_id']}")
        if pilot["phase"] == "queued":
            reason = pilot["reason"]
            tell(f"queued {reason}", time.time(), f"Queued: {reason}" if reason else "Queued")
        if started:
            tell("started", started, f"Started on {pilot['node']}" if pilot["node"] else "Started")
        if pilot["registered"]:
            tell("joined", pilot["registered"], "Joined the pool")
        elif pilot["ended"]:
            tell("ended", pilot["ended"], "Ended without joining")


def _print_advertised(machine: dict[str, Any]) -> None:
    say("\nIt advertised:")
    for name, value in sorted(machine.items(), key=lambda item: item[0].lower()):
        say(f"  {name} = {json.dumps(value, ensure_ascii=False)}")
    say("")


def _report_command(check: Check, site: str) -> None:
    for text, to in ((check.stdout, sys.stdout), (check.stderr, sys.stderr)):
        to.write(printable(text.replace("\r\n", "\n"), keep="\n\t") if to.isatty() else text)
        to.flush()
    if check.ok:
        warn(f"The command succeeded at {site}.")
    else:
        _explain(check)


def _explain(check: Check) -> None:
    pilot = check.pilot
    if check.timed_out and check.job:
        remark("Timed out before the command ended. It and the pilot have been removed.")
    elif check.timed_out:
        reason = f" ({pilot['reason']})" if pilot["reason"] else ""
        remark(f"Timed out with the pilot still {pilot['phase']}{reason}. It has been removed.")
    else:
        remark(f"The check failed: {check.error or pilot['reason'] or 'the pilot left no reason.'}")
    if check.log.strip():
        warn("The end of its log:")
        warn("\n".join(f"  | {line}" for line in log_text(check.log).split("\n")[-_LOG_LINES:]))
