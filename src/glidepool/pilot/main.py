"""Starts a pilot: `python -m glidepool.pilot --ticket FILE`."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys

from . import gpus, machine
from .errors import PilotError
from .guardian import Guardian
from .log import log
from .options import add_arguments, read_ticket
from .protocol import VERSION, Hello, Ticket
from .workdir import WorkDir, clear_up_after_the_dead

__all__ = ["PilotError", "add_arguments", "main", "read_ticket", "run"]

_ENROLMENT_PATIENCE = 60.0


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="glidepool pilot", description="Offer this host to a pool, and run its jobs."
    )
    add_arguments(parser)
    args = parser.parse_args(argv)
    if not args.ticket:
        parser.error("--ticket FILE is required")
    try:
        return run(args, read_ticket(args.ticket))
    except PilotError as error:
        return _refuse(error)


def run(args: argparse.Namespace, ticket: Ticket) -> int:
    """Be a pilot until it is time to leave. This takes over the process: its signals, its children
    and its working directory. Call it from the main thread, and exit afterwards."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # until the loop takes over
    try:
        return _serve(args, ticket)
    except PilotError as error:
        return _refuse(error)
    except KeyboardInterrupt:
        log("interrupted")
        return 1


def _refuse(error: PilotError) -> int:
    print(f"glidepool pilot: {error}", file=sys.stderr)
    return 1


def _serve(args: argparse.Namespace, ticket: Ticket) -> int:
    # Imported here, so that a command line that only lists our options does not load TLS.
    from .agent import Agent
    from .server import Server

    _seal_descriptors(args.lock_fd)
    server = Server(ticket["url"], ticket["ca"], credential=os.urandom(32).hex())
    directory = _settle(args.work_dir)
    guardian = Guardian(
        {
            "url": server.url,
            "ca": ticket["ca"],
            "credential": server.credential,
            "pilot": os.getpid(),
            "directory": directory.path,
            "lock": directory.lock,
            "presence": args.lock_fd,
        }
    )
    try:
        guardian.start()
    except OSError as error:
        directory.remove()
        raise PilotError(f"Cannot start the guardian process: {error.strerror}.") from None
    try:
        hello = _describe(args, directory)
        server.enrol(ticket["secret"], _ENROLMENT_PATIENCE)
        if args.ticket and os.path.isfile(args.ticket) and not args.ticket.startswith("/dev/fd"):
            with contextlib.suppress(OSError):  # it is spent, so a read-only copy does no harm
                os.unlink(args.ticket)
        os.chdir("/")
        offer = ", ".join(f"{name} {amount}" for name, amount in hello["resources"].items())
        log(f"offering {offer}, GPUs {len(hello['gpus'])}; scratch is in {directory.path}")
        return Agent(server, hello, directory, guardian, args.idle_exit).run()
    finally:
        guardian.finish()


def _seal_descriptors(lock_fd: int | None) -> None:
    """Keep what we inherited from the jobs, and our own files off descriptors 0 to 2."""
    if lock_fd is not None and not os.path.lexists(f"/proc/self/fd/{lock_fd}"):
        raise PilotError(f"--lock-fd {lock_fd} is not an open descriptor.")
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2:
            with contextlib.suppress(OSError):  # the listing's own is closed by now
                os.set_inheritable(fd, False)


def _settle(work_dir: str | None) -> WorkDir:
    parent = os.path.realpath(work_dir or os.environ.get("TMPDIR") or "/tmp")
    try:
        os.makedirs(parent, exist_ok=True)
        clear_up_after_the_dead(parent)
        if os.statvfs(parent).f_flag & os.ST_NOEXEC:
            log(f"{parent} is mounted noexec: transferred programs need another --work-dir")
        return WorkDir.create(parent)
    except OSError as error:
        raise PilotError(
            f"Cannot work in {parent}: {error.strerror}. Name another directory with --work-dir."
        ) from None


def _describe(args: argparse.Namespace, directory: WorkDir) -> Hello:
    attributes = machine.attributes()
    private = f"{attributes['Machine']}-{directory.number:x}"
    attributes["FileSystemDomain"] = args.filesystem_domain or private
    return {
        "type": "hello",
        "version": VERSION,
        "attributes": attributes,
        "expressions": dict(args.attr),
        "resources": {
            "Cpus": args.cpus or len(os.sched_getaffinity(0)),
            "Memory": args.memory or machine.memory_mib(),
            "Disk": args.disk or machine.free_disk_kib(directory.path),
            **dict(args.resource),
        },
        "gpus": [] if args.gpus == 0 else gpus.discover()[: args.gpus],
        "attempts": [],
    }
