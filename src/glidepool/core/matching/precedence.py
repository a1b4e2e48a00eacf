"""Lets the jobs that hold up a user's work go before that user's others, at sites that they need.

The factory's plan says which those are. A slot only changes hands, and is never left empty.
"""

from __future__ import annotations

from typing import NamedTuple

from glidepool.core.jobs.cluster import Cluster
from glidepool.core.matching.waiting import Batch

LONGEST_PUT_OFF = 7200.0
"""From when a job became idle, so that one plan after another cannot put it off."""


class Favourite(NamedTuple):
    """The waiting jobs that have the first call on a site's slots."""

    batch: Batch
    needs_the_site: bool
    """If not, they are only wider, and go first so that a wide slot stays whole."""


Precedence = dict[Cluster, dict[str, Favourite]]
"""For a cluster's jobs, the sites at which others go first."""


def may_give_way(batch: Batch, other: Batch, now: float) -> bool:
    """Never for a workflow or a task, whose next jobs wait for these."""
    cluster = batch.cluster
    return (
        batch.share is other.share
        and batch.priority <= other.priority
        and cluster is not other.cluster
        and not (cluster.conductor or cluster.is_gang)
        and now < batch.state.since + LONGEST_PUT_OFF
    )


def goes_before(
    precedence: Precedence, batch: Batch, site: str | None, now: float
) -> Favourite | None:
    """None go before a cluster's first job."""
    cluster = batch.cluster
    other = precedence.get(cluster, {}).get(site or "")
    if other and (cluster.tally.placed or cluster.usual_runtime) and other.batch.size():
        return other if may_give_way(batch, other.batch, now) else None
    return None
