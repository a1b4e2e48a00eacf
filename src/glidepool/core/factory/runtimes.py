"""Guesses at how long jobs will run, from their siblings and from what their authors say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from itertools import islice

from glidepool.core.jobs.cluster import Cluster
from glidepool.core.matching.slots import Pilot, Tenant
from glidepool.model.state import Request

LONG_GUESS, SHORT_GUESS = 3000.0, 900.0
"""For jobs of which nothing is known. The first keeps others from waiting for a slot that will not
come free, and the second from waiting in the belief that there is plenty of time."""
_OF_MAX_RUNTIME = 0.35
_OUTLIVES_AGE = 2.5
_SLOWEST, _SLOWEST_AT_LEAST = 2.25, 1.5
"""How many times as long as its usual job a cluster's slowest may well run, and surely will."""
_STRAGGLING = 1 / 6
_PILOTS_SAMPLED = 200


def runtime_of(cluster: Cluster, request: Request, now: float, guess: float = LONG_GUESS) -> float:
    """The first jobs to end are the quick ones, so those that still run count too."""
    tally, age = cluster.tally, _mean_age(cluster, now)
    if done := tally.phases["succeeded"]:
        total = tally.seconds + tally.placed * _OUTLIVES_AGE * age
        return max(tally.seconds / done, total / (done + tally.placed), 1e-3)
    if request.seconds:
        return max(request.seconds * _OF_MAX_RUNTIME, age)
    return max(guess, _OUTLIVES_AGE * age)


def slowest_of(cluster: Cluster, request: Request, now: float) -> float:
    """For judging whether its waiting jobs can afford a delay."""
    return request.seconds or _SLOWEST * runtime_of(cluster, request, now)


def last_of(jobs: int, runtime: float) -> float:
    """When the last of so many ends, if they start together."""
    return float(runtime * jobs**_STRAGGLING)


def time_left(tenant: Tenant, now: float) -> float:
    age = now - (tenant.cluster.states[tenant.proc].started or now)
    return max(runtime_of(tenant.cluster, tenant.placement.request, now) - age, age / 4)


def last_ends(pilots: Collection[Pilot], now: float) -> defaultdict[str, float]:
    """By user, how long until their running jobs have all ended, as a sample of pilots shows."""
    sample = islice(pilots, 0, None, len(pilots) // _PILOTS_SAMPLED + 1)
    oldest = (tenant for pilot in sample for tenant in islice(pilot.tenants.values(), 4))
    ends = defaultdict[str, float](float)
    for cluster, request in {each.cluster: each.placement.request for each in oldest}.items():
        slowest = _SLOWEST_AT_LEAST * runtime_of(cluster, request, now, SHORT_GUESS)
        ends[cluster.owner] = max(ends[cluster.owner], slowest - _mean_age(cluster, now))
    return ends


def _mean_age(cluster: Cluster, now: float) -> float:
    tally = cluster.tally
    return now - tally.starts / tally.placed if tally.placed else 0.0
