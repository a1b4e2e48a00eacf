"""When a job that checkpoints itself is saved, and when it is started again."""

from __future__ import annotations

from .link import encode
from .protocol import Failure, File, Run

_BRIEF = 1.0
"""A program that checkpoints sooner than this, time after time, may be doing nothing else."""
_PAUSE_STEP, _LONGEST_PAUSE = 0.05, 30.0


class Checkpoints:
    __slots__ = ("_attempt", "_brief_runs", "_number", "_on_evict", "_status", "files", "latest")

    def __init__(self, run: Run) -> None:
        self._attempt, self._on_evict = run["attempt"], run.get("checkpoint_on_evict", False)
        code = run.get("checkpoint_exit_code")
        self._status = None if code is None else code << 8
        self.files = run.get("checkpoint_files")
        self._number = self._brief_runs = 0
        self.latest: bytes | None = None
        """The last `Checkpoint` message."""

    @classmethod
    def of(cls, run: Run) -> Checkpoints | None:
        return cls(run) if "checkpoint_exit_code" in run or run.get("checkpoint_on_evict") else None

    def due(self, status: int | None, failure: Failure | None) -> bool:
        """Whether a program that has ended with this wait status has left one."""
        asked = status == self._status
        if failure is None:
            return asked
        return failure["cause"] == "evicted" and (asked or self._on_evict)

    def record(self, files: list[File]) -> bytes:
        self._number += 1
        self.latest = encode(
            {"type": "checkpoint", "attempt": self._attempt, "number": self._number, "files": files}
        )
        return self.latest

    def pause(self, seconds: float) -> float:
        """How long to wait before the next start, after a run of this length."""
        self._brief_runs = self._brief_runs + 1 if seconds < _BRIEF else 0
        return max(min(self._brief_runs * _PAUSE_STEP, _LONGEST_PAUSE) - seconds, 0.0)
