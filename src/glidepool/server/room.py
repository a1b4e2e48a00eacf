"""Keeps the blob store within its limit: who may write to it now, and who waits.

Room is set aside before a byte is sent, and for all of a job's outputs at once, so no two jobs can
each hold half of what they need. Outputs go first, in the order in which they asked; then inputs,
in the order in which their jobs were matched. A submit takes only what nobody else wants.
"""

from __future__ import annotations

import asyncio
import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from glidepool.core.attempts import Failure
from glidepool.core.job import Job
from glidepool.core.slots import JobId
from glidepool.model.api import SMALL_BLOB_BYTES
from glidepool.model.courier import Fetch
from glidepool.model.reasons import StoreFull, over_blob_limit
from glidepool.server.claims import Claim, Claims
from glidepool.server.dispatch import Dispatcher
from glidepool.server.eviction import LAST, OUTPUT, SENT, Rank, Survey
from glidepool.server.problems import Problem
from glidepool.server.reactor import Reactor
from glidepool.store.blobs import Holding
from glidepool.store.jobfiles import large_files_in

_SNAPSHOTS_SHARE = 4
"""Inputs that are stored at submit may take this fraction of the store."""
_SUBMIT_PATIENCE = 15.0
"""How long a submit that has gone quiet keeps its room."""
_SURVEY_LIFE, _TRIM_EVERY = 0.2, 1.0

Answer = list[str] | StoreFull
"""The digests to send, or why not yet."""


class Room:
    def __init__(self, reactor: Reactor, dispatcher: Dispatcher, owner: str) -> None:
        self._reactor, self._dispatcher, self._owner = reactor, dispatcher, owner
        self._blobs = reactor.store.blobs
        self._claims = Claims()
        self._arriving = 0
        self._surveyed: tuple[float, Survey] | None = None
        self._trimming = False
        self._inherited: set[str] = set()
        self._inherit()
        reactor.on_reload.append(self._inherit)
        reactor.on_commit.append(lambda _: self._watch_limit())

    @property
    def limit(self) -> int:
        return self._reactor.settings.pool.blob_limit << 20

    @property
    def pilots_waiting(self) -> int:
        return sum(bool(claim.wait and claim.pilot) for claim in self._claims.values())

    def for_outputs(self, pilot: int, attempt: str, sizes: dict[str, int]) -> Answer:
        if not (job := self._attempts_on(pilot).get(attempt)):
            raise Problem(410, f"The attempt {attempt} is not this pilot's.")
        claim = self._claims.open(attempt, OUTPUT, self._while_on(pilot, {attempt}))
        claim.pilot, claim.job = pilot, job
        if not claim.wait:
            claim.held &= claim.sizes.keys()  # Only its latest checkpoint may still be unreported.
        answer = self._ask(claim, sizes)
        if not isinstance(answer, StoreFull):
            self._inherited -= claim.held
        else:
            # Its last checkpoint stays until this has arrived.
            together = self._survey(_SURVEY_LIFE).checkpoint(job) | claim.sizes
            if (total := sum(together.values())) > self.limit:
                claim.wait = None
                also = ", with its last checkpoint," if len(together) > len(claim.sizes) else ""
                raise Problem(413, over_blob_limit(f"The job's files{also}", total, self.limit))
        return answer

    def for_fetch(self, fetch: Fetch, sizes: dict[str, int]) -> Answer:
        claim = self._claims.open(fetch, LAST, lambda: fetch in self._dispatcher.fetches)
        claim.path = fetch.path
        claim.rank = min((_rank(s.job) for s in self._dispatcher.waiting_for(fetch)), default=LAST)
        return self._ask(claim, sizes)

    def for_submit(self, key: str, sizes: dict[str, int]) -> Answer:
        claim: Claim = self._claims.open(
            ("submit", key), LAST, lambda: claim.is_fresh(_SUBMIT_PATIENCE)
        )
        share = self.limit // _SNAPSHOTS_SHARE
        wanted = claim.sizes | sizes
        total = sum(wanted.values())
        if (
            self._blobs.used + total > share
            and not all(self._blobs.touch(self._owner, digest) for digest in sizes)
            and self._survey(_SURVEY_LIFE).snapshot_bytes + total > share
        ):
            return self._full(claim, sum(sizes.values()), 0)
        earlier = claim.sizes
        answer = self._ask(claim, sizes)
        claim.wait, claim.sizes = None, earlier if isinstance(answer, StoreFull) else wanted
        return answer

    def for_upload(self, pilot: int | None, digest: str, size: int) -> Claim | StoreFull:
        """The claim that has room for this file. One is made for a sender that has not asked."""
        for claim in self._claims.live():
            if claim.pilot == pilot and claim.reserved.get(digest) == size:
                return claim
        if size > self.limit:
            raise Problem(413, over_blob_limit("The file", size, self.limit))
        key = pilot, digest
        if pilot is None:
            claim = self._claims.open(key, LAST, lambda: claim.is_fresh(_SUBMIT_PATIENCE))
        else:
            claim = self._claims.open(
                key, OUTPUT, self._while_on(pilot, set(self._attempts_on(pilot)))
            )
        claim.pilot = pilot
        answer = self._ask(claim, {digest: size}, resent=True)
        return answer if isinstance(answer, StoreFull) else claim

    @contextmanager
    def receiving(self, claim: Claim, digest: str) -> Iterator[None]:
        """The upload counts for as long as it lasts, whatever becomes of its claim."""
        size = claim.reserved.pop(digest)
        self._arriving += size
        claim.uploads += 1
        try:
            yield
        finally:
            self._arriving -= size
            claim.uploads -= 1
            claim.heard = time.monotonic()

    def forget(self, fetch: Fetch) -> None:
        self._claims.pop(fetch, None)

    def holds_back(self, fetch: Fetch) -> bool:
        return bool((claim := self._claims.get(fetch)) and claim.wait)

    def admit_fetches(self) -> int:
        """Find room for the inputs that wait. Return how many still do."""
        waiting = [(c.rank, key) for key, c in self._claims.items() if c.wait]
        fetches = [
            key for _, key in sorted(waiting, key=lambda it: it[0]) if isinstance(key, Fetch)
        ]
        for fetch in fetches:
            if not (claim := self._claims.get(fetch)):
                continue
            self._refuse_oversized(fetch, claim)
            if not self._dispatcher.waiting_for(fetch):
                self._dispatcher.fetches.pop(fetch, None)
                self.forget(fetch)
            elif isinstance(self.for_fetch(fetch, claim.sizes), StoreFull) and claim.in_line:
                break  # The rest are behind it.
        return sum(map(self.holds_back, fetches))

    def waits(self) -> dict[JobId, StoreFull]:
        waits = {claim.job: claim.wait for claim in self._claims.live() if claim.job and claim.wait}
        for fetch in self._dispatcher.fetches:
            if (claim := self._claims.get(fetch)) and claim.wait:
                for _, job in self._dispatcher.waiting_for(fetch):
                    waits.setdefault((job.cluster.id, job.proc), claim.wait)
        return waits

    def _refuse_oversized(self, fetch: Fetch, claim: Claim) -> None:
        for start in sorted(self._dispatcher.waiting_for(fetch), key=lambda s: _rank(s.job)):
            job = start.job.cluster.id, start.job.proc
            sizes = self._survey(_SURVEY_LIFE).checkpoint(job) | claim.sizes
            for input in self._dispatcher.inputs_of(start).values():
                sizes |= large_files_in(input)
            if (total := sum(sizes.values())) <= self.limit:
                return
            cause = over_blob_limit("The job's inputs", total, self.limit)
            with self._reactor.changing() as now:
                self._dispatcher.refuse(start, Failure("input", cause, errno.EFBIG), now)

    def _ask(self, claim: Claim, sizes: dict[str, int], resent: bool = False) -> Answer:
        """`resent` files take room on their way in even if the store has them."""
        self._reactor.settle()  # So that what has been deleted is off the disk.
        claim.sizes = {digest: size for digest, size in sizes.items() if size > SMALL_BLOB_BYTES}
        claim.reserved, claim.heard = {}, time.monotonic()
        missing = {
            digest: size
            for digest, size in claim.sizes.items()
            if resent or not self._blobs.touch(self._owner, digest)
        }
        need, ahead = sum(missing.values()), self._claims.ahead_of(claim)
        if need and not self._make_room(claim, need, ahead):
            claim.wait = self._full(claim, need, ahead)
            return claim.wait
        if present := claim.sizes.keys() - missing:
            with self._reactor.changing() as now:
                for digest in present:
                    self._blobs.promise(self._owner, digest, now, claim.pilot is not None)
        claim.wait, claim.reserved = None, missing
        claim.held |= claim.sizes.keys()
        return [digest for digest in sizes if digest not in present]

    def _make_room(self, claim: Claim, need: int, ahead: int) -> bool:
        capacity, taken = self._capacity(), self._taken()
        if taken + need + ahead <= capacity:
            return True
        # A survey that is a moment old will do to say no, but not to drop anything.
        for age in (_SURVEY_LIFE, 0.0):
            asked = claim.sizes, need, ahead, capacity - taken, capacity, claim.rank
            drop, claim.in_line = self._survey(age).plan(*asked)
            if drop is None:
                return False
        self._drop(drop or [])
        return self._taken() + need <= capacity

    def _full(self, claim: Claim, need: int, ahead: int) -> StoreFull:
        kept = self._survey(_SURVEY_LIFE).kept
        return StoreFull(claim.path, need, self._taken(), self.limit, self._capacity(), ahead, kept)

    def _capacity(self) -> int:
        return max(min(self.limit, self._blobs.used + self._blobs.free_space()), 0)

    def _taken(self) -> int:
        reserved = sum(sum(claim.reserved.values()) for claim in self._claims.live())
        return self._blobs.used + self._arriving + reserved

    def _survey(self, age: float) -> Survey:
        if not self._surveyed or time.monotonic() >= self._surveyed[0] + age:
            staged: dict[str, list[Rank]] = {}
            for start in self._dispatcher.staging():
                rank = _rank(start.job) if self._dispatcher.is_unsent(start) else SENT
                for input in self._dispatcher.inputs_of(start).values():
                    for digest in large_files_in(input):
                        staged.setdefault(digest, []).append(rank)
            holdings, delivering = self._blobs.holdings(), self._reactor.engine.ledger.deliveries
            stuck = {c.rank for c in self._claims.live() if c.path and c.wait and not c.in_line}
            survey = Survey(holdings, self._claims.claimed(holdings), staged, stuck, delivering)
            self._surveyed = time.monotonic(), survey
        return self._surveyed[1]

    def _drop(self, blobs: list[Holding]) -> None:
        if blobs:
            self._surveyed = None
            with self._reactor.changing():
                self._blobs.delete([(blob.owner, blob.digest) for blob in blobs])
            self._reactor.settle()

    def _watch_limit(self) -> None:
        """A limit that has been lowered is met as soon as enough can go."""
        if self._blobs.used > self.limit and not self._trimming:
            self._trimming = True
            asyncio.get_running_loop().call_later(_TRIM_EVERY, self._trim)

    def _trim(self) -> None:
        self._trimming = False
        self._reactor.settle()
        self._drop(self._survey(0.0).excess(self._blobs.used - self.limit))

    def _attempts_on(self, pilot: int) -> dict[str, JobId]:
        found = self._reactor.engine.pilots.get(pilot)
        return {
            f"{cluster}.{proc}.{tenant.cluster.states[proc].attempt}": (cluster, proc)
            for (cluster, proc), tenant in (found.tenants.items() if found else ())
        }

    def _while_on(self, pilot: int, attempts: set[str]) -> Callable[[], bool]:
        """Tells whether the pilot still has any of these attempts."""
        ids = [tuple(map(int, attempt.split("."))) for attempt in attempts]

        def alive() -> bool:
            found = self._reactor.engine.pilots.get(pilot)
            return found is not None and any(
                (tenant := found.tenants.get((cluster, proc)))
                and tenant.cluster.states[proc].attempt == number
                for cluster, proc, number in ids
            )

        return alive

    def _inherit(self) -> None:
        """After a restart, an output that no job has reported may be any running attempt's."""
        self._surveyed = None
        self._inherited = {blob.digest for blob in self._blobs.holdings() if blob.promised}
        if self._inherited:
            for pilot in self._reactor.engine.pilots:
                alive = self._while_on(pilot, set(self._attempts_on(pilot)))
                self._claims.open(("inherited", pilot), OUTPUT, alive).held = self._inherited


def _rank(job: Job) -> Rank:
    return job.state.started or 0.0, job.cluster.id, job.proc
