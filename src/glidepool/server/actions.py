"""Routes that submit jobs and act on them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from aiohttp import web

from glidepool.classad import ParseError, unparse
from glidepool.core import why
from glidepool.core.cluster import Cluster
from glidepool.core.job import DERIVED
from glidepool.core.policy import HoldCode
from glidepool.core.reach import alike
from glidepool.core.transitions import Action, after
from glidepool.model import api
from glidepool.model.events import Dismissed, Edited, Held, Released, Removed, Retried
from glidepool.model.sitereasons import SiteCannotCall, SiteLoginLost, SiteReason
from glidepool.model.state import StoredCluster
from glidepool.model.template import PROC, ClusterSpec
from glidepool.server.identity import Identity
from glidepool.server.problems import Problem, body_of, encode, expression, reply
from glidepool.server.reactor import Reactor
from glidepool.server.scanning import Scan
from glidepool.store.jobfiles import digests_in

_MOST_JOBS = 10_000_000
_LOG_PATIENCE = 10.0
_SHAPES_CHECKED, _WARNINGS = 200, 5
_IMMUTABLE = {
    *DERIVED,
    "clusterid",
    "procid",
    "userlog",
    "jobmaterializelimit",
    "jobmaterializemaxidle",
}


class Actions:
    def __init__(self, reactor: Reactor, identity: Identity) -> None:
        self._reactor, self._identity = reactor, identity

    async def reserve(self, _: web.Request) -> web.Response:
        number, identity = self._reactor.catalog.reserve(), self._identity
        return reply(
            api.Reservation(
                cluster=number,
                owner=identity.owner,
                filesystem_domain=identity.filesystem_domain,
                shared_paths=self._reactor.settings.shared_paths,
            )
        )

    async def give_back(self, request: web.Request) -> web.Response:
        self._reactor.catalog.give_back(int(request.match_info["id"]))
        return reply({})

    async def submit(self, request: web.Request) -> web.Response:
        reactor = self._reactor
        asked = await body_of(request, api.SubmitRequest)
        ids = [submitted["spec"]["id"] for submitted in asked["clusters"]]
        answer = reactor.store.reply(asked["key"]) or self._submit(asked, ids)
        del asked
        await reactor.committed()
        # Whoever reads the log next, such as condor_wait, must find these jobs in it.
        last = max(reactor.unlogged.get(id, 0) for id in ids)
        await reactor.until(lambda: reactor.logged_through >= last, _LOG_PATIENCE)
        return reply(answer)

    def _submit(self, asked: api.SubmitRequest, ids: list[int]) -> bytes:
        reactor, owner = self._reactor, self._identity.owner
        with reactor.changing() as now:
            if not 0 < sum(c["spec"]["count"] for c in asked["clusters"]) <= _MOST_JOBS:
                raise Problem(400, f"A submission must have from 1 to {_MOST_JOBS:,} jobs.")
            clusters = [_read(submitted["spec"], owner, now) for submitted in asked["clusters"]]
            for submitted in asked["clusters"]:
                if not all(
                    reactor.store.blobs.has(owner, d) for d in digests_in(submitted["inputs"])
                ):
                    raise Problem(409, "An input's contents were not stored first.")
            if not reactor.catalog.claim(ids):
                raise Problem(409, "Its cluster number has been taken by another submission.")
            warnings: dict[object, str] = {}
            for cluster, submitted in zip(clusters, asked["clusters"], strict=True):
                reactor.engine.submit(cluster, submitted["spec"], now)
                reactor.store.files.add_inputs(cluster.id, 0, submitted["inputs"])
                warnings = self._warnings(cluster, now) | warnings
            answer = encode(api.SubmitReply(warnings=list(warnings.values())[:_WARNINGS]))
            reactor.store.set_reply(asked["key"], answer, now)
        return answer

    def _warnings(self, cluster: Cluster, now: float) -> dict[object, str]:
        """Say at once what will keep jobs waiting for ever, each cause once."""
        engine = self._reactor.engine
        warnings: dict[object, str] = {}
        sites = engine.factory.sites.values()
        nothing = "No slot and no configured site fits" if sites else "Nothing in the pool can run"
        for site in sites:
            if isinstance(block := site.obstacle(now), SiteCannotCall | SiteLoginLost):
                warnings[type(block)] = block.message
        keys = [*engine.matchmaker.classes.job_keys]
        shapes = alike(cluster, range(cluster.count), cluster.states[0], keys, now)
        for job, procs in islice(shapes, _SHAPES_CHECKED):
            whole = len(procs) == cluster.count
            reasons = why.hopeless(engine, job, str(cluster.id) if whole else job.id)
            # Site by site is for `why`, unless there is nothing more general to say.
            for reason in [r for r in reasons if not isinstance(r, SiteReason)] or reasons:
                others = f" and {len(procs) - 1:,} more" if len(procs) > 1 else ""
                which = f"cluster {cluster.id}" if whole else f"job {job.id}{others}"
                cause = type(reason), getattr(reason, "clause", None)
                warnings.setdefault(
                    cause,
                    f"{nothing} {which}{'' if engine.factory.sites else ' yet'}. {reason.message}",
                )
            for name, _ in engine.matchmaker.batch_for(job, ()).request.limits:
                if engine.matchmaker.limits.limit(name) is None:
                    warnings[name] = (
                        f"The concurrency limit {name} has no effect until it is set under "
                        "[concurrency_limits] in pool.toml."
                    )
        return warnings

    async def act(self, request: web.Request) -> web.Response:
        reactor = self._reactor
        asked = await body_of(request, api.ActRequest)
        action = self._action(asked)
        scan = Scan(reactor, asked["select"], acting=True)
        chosen: dict[int, list[Sequence[int]]] = {}
        for cluster, pieces in scan.clusters():
            async for _, procs in scan.groups(cluster, pieces):
                chosen.setdefault(cluster.id, []).append(procs)
        answer = reactor.store.reply(asked["key"])
        if not answer:
            with reactor.changing() as now:
                outcome = _Outcome(scan)
                for id, groups in chosen.items():
                    self._act_on(reactor.catalog[id], groups, action, outcome, now)
                answer = encode(outcome.reply())
                reactor.store.set_reply(asked["key"], answer, now)
        await reactor.committed()
        return reply(answer)

    def _act_on(
        self,
        cluster: Cluster,
        chosen: list[Sequence[int]],
        action: Action,
        outcome: _Outcome,
        now: float,
    ) -> None:
        by_action: dict[type, tuple[Action, list[Sequence[int]]]] = {}
        # The jobs may have moved on since they were chosen, so their states are read again.
        for group in cluster.by_state(chosen):
            state = cluster.states[group[0]]
            own = Dismissed() if isinstance(action, Removed) and state.kept else action
            allowed = group if after(state, own, now) else []
            if isinstance(action, Retried) and state.phase != "failed":
                allowed = [proc for proc in allowed if (cluster.id, proc) in outcome.named]
            outcome.count(
                cluster.id, group, set(allowed) if allowed is not group else None, state.phase
            )
            if allowed:
                by_action.setdefault(type(own), (own, []))[1].append(allowed)
        for own, groups in by_action.values():
            self._reactor.engine.act(cluster, groups, own, now)

    def _action(self, asked: api.ActRequest) -> Action:
        reason = " ".join(asked.get("reason", "").split()) or f"by user {self._identity.owner}"
        match asked["action"]:
            case "hold":
                return Held(reason, HoldCode.USER.value)
            case "release":
                return Released(reason)
            case "remove":
                return Removed(reason)
            case "retry":
                return Retried()
            case "edit":
                return _edit(asked.get("attributes", {}))


class _Outcome:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self.named = {(ref.cluster, ref.proc): text for text, ref in scan.refs.items()}
        self._procs = {key[0] for key in self.named if key[1] is not None}
        self._changed: Counter[str] = Counter(dict.fromkeys(scan.refs or ["*"], 0))
        self._skipped: dict[str, Counter[api.Phase]] = {}

    def count(
        self, cluster: int, procs: Sequence[int], changed: set[int] | None, phase: api.Phase
    ) -> None:
        """`changed` is None if they all did."""
        whole = self.named.get((cluster, None), None if self.named else "*")
        covered: dict[str, Sequence[int]] = {whole: procs} if whole else {}
        if cluster in self._procs:
            covered |= {self.named[cluster, p]: [p] for p in procs if (cluster, p) in self.named}
        for text, own in covered.items():
            done = len(own) if changed is None else len(changed.intersection(own))
            self._changed[text] += done
            if done < len(own):
                self._skipped.setdefault(text, Counter())[phase] += len(own) - done

    def reply(self) -> api.ActReply:
        unknown = self._scan.unknown()
        changed = {text: count for text, count in self._changed.items() if text not in unknown}
        return api.ActReply(changed=changed, skipped={**self._skipped}, unknown=unknown)


def _edit(attributes: dict[str, str]) -> Edited:
    if not attributes:
        raise Problem(400, "An edit must name an attribute.")
    edits = {}
    for name, source in attributes.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise Problem(400, f"{name!r} is not an attribute name.")
        if name.lower() in _IMMUTABLE:
            raise Problem(400, f"{name} cannot be edited.")
        edits[name] = unparse(expression(source, f"The value of {name}"))
        if name.lower() in ("requestmemory", "requestdisk"):
            edits[f"{name}IsDefault"] = "false"
    return Edited(edits)


def _read(spec: ClusterSpec, owner: str, now: float) -> Cluster:
    """Check all that is later taken on trust: a bad template must never reach the disk."""
    patterns = [source for source in spec["attributes"].values() if not isinstance(source, str)]
    holes = (part for pattern in patterns for part in pattern if isinstance(part, int))
    whole = all(field.count("\n") + 1 == spec["count"] for field in spec["fields"])
    if (
        spec["count"] < 1
        or not whole
        or not all(PROC <= hole < len(spec["fields"]) for hole in holes)
    ):
        raise Problem(400, f"The fields of cluster {spec['id']} do not fit its template.")
    try:
        return Cluster(StoredCluster(spec, owner, now))
    except ParseError as error:
        raise Problem(
            400, f"An attribute of cluster {spec['id']} does not parse: {error}"
        ) from None
