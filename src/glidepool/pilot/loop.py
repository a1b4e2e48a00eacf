"""One epoll loop, and threads for the work that would stall it."""

from __future__ import annotations

import contextlib
import heapq
import os
import select
import signal
import threading
from collections import deque
from functools import partial
from queue import SimpleQueue
from typing import Any, Callable, TypeVar

from .clock import now

Callback = Callable[[], object]
T = TypeVar("T")


class Timer:
    __slots__ = ("callback", "when")

    def __init__(self, when: float, callback: Callback) -> None:
        self.when = when
        self.callback: Callback | None = callback

    def __lt__(self, other: Timer) -> bool:
        return self.when < other.when

    def cancel(self) -> None:
        self.callback = None


class Loop:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._watchers: dict[int, Callback] = {}
        self._timers: list[Timer] = []
        self._compact_at = 256
        self._ready: deque[Callback] = deque()
        self._running = True
        woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.watch(woken, partial(os.read, woken, 4096))
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)

    def watch(self, fd: int, callback: Callback) -> None:
        """Call back whenever `fd` is readable, and now and then when it is not."""
        self._epoll.register(fd, select.EPOLLIN)
        self._watchers[fd] = callback

    def watch_writes(self, fd: int, wanted: bool) -> None:
        self._epoll.modify(fd, select.EPOLLIN | (select.EPOLLOUT if wanted else 0))

    def unwatch(self, fd: int) -> None:
        self._epoll.unregister(fd)
        del self._watchers[fd]

    def on_signal(self, number: int, callback: Callback) -> None:
        signal.signal(number, lambda *_: self._ready.append(callback))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])

    def after(self, seconds: float, callback: Callback) -> Timer:
        if len(self._timers) > self._compact_at:
            # Short jobs with long limits would otherwise leave a cancelled timer each.
            self._timers[:] = sorted(timer for timer in self._timers if timer.callback)
            self._compact_at = 256 + 2 * len(self._timers)
        timer = Timer(now() + seconds, callback)
        heapq.heappush(self._timers, timer)
        return timer

    def from_thread(self, callback: Callback) -> None:
        self._ready.append(callback)
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake, b"\0")

    def run(self, end_turn: Callable[[], bool]) -> None:
        """`end_turn` runs before each wait, and says whether it has more to do at once."""
        timers, ready, watchers = self._timers, self._ready, self._watchers
        while True:
            busy = end_turn()
            if not self._running:
                return
            wait = 0.0 if busy or ready else timers[0].when - now() if timers else 60.0
            for fd, _ in self._epoll.poll(min(max(wait, 0.0), 60.0), 64):
                if watcher := watchers.get(fd):
                    watcher()
            while ready:
                ready.popleft()()
            time = now()
            while timers and timers[0].when <= time:
                timer = heapq.heappop(timers)
                if callback := timer.callback:
                    timer.callback = None
                    callback()

    def stop(self) -> None:
        self._running = False


class Workers:
    """Up to `most` threads, started when first needed. They never delay the pilot's exit."""

    def __init__(self, loop: Loop, most: int) -> None:
        self._loop, self._most = loop, most
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Any, Any]] = SimpleQueue()
        self._threads = self._unfinished = 0

    def submit(
        self,
        work: Callable[[], T],
        done: Callable[[T], object],
        failed: Callable[[Exception], object],
    ) -> None:
        """Run `work` in a thread, then `done` or `failed` in the loop."""
        self._unfinished += 1
        if self._threads < min(self._unfinished, self._most):
            try:
                threading.Thread(target=self._serve, daemon=True).start()
                self._threads += 1
            except RuntimeError as error:  # the user's process limit
                if not self._threads:
                    self._loop.from_thread(partial(self._finish, failed, error))
                    return
        self._tasks.put((work, done, failed))

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            self._perform(*self._tasks.get())

    def _perform(self, work: Callable[[], Any], done: Any, failed: Any) -> None:
        try:
            report = partial(self._finish, done, work())
        except Exception as error:
            report = partial(self._finish, failed, error)
        self._loop.from_thread(report)

    def _finish(self, callback: Callable[[Any], object], outcome: object) -> None:
        self._unfinished -= 1
        callback(outcome)
