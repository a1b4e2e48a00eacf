"""Why a site is not running a job."""

from __future__ import annotations

from glidepool.model.reasons import Reason
from glidepool.model.wording import clock, counted, length, sentence


class SiteReason(Reason, frozen=True):
    site: str

    @property
    def detail(self) -> str:
        raise NotImplementedError

    @property
    def message(self) -> str:
        return f"Site {self.site} {self.detail}"


class SiteUnfit(SiteReason, frozen=True):
    clauses: list[str]
    has_gate: bool = False

    @property
    def detail(self) -> str:
        hint = " Its gate may allow less than pool.toml asks for: see `glidepool site list`."
        return f"does not fit: its pilots fail {' and '.join(self.clauses)}.{hint * self.has_gate}"


class SiteIsForGpus(SiteReason, frozen=True):
    @property
    def detail(self) -> str:
        return "has GPU pilots, which are not for a job that asks for no GPU."


class SiteRetired(SiteReason, frozen=True):
    @property
    def detail(self) -> str:
        return "is no longer in pool.toml. Its running pilots finish their jobs and leave."


class SiteDown(SiteReason, frozen=True):
    start: float
    end: float | None
    comment: str

    @property
    def detail(self) -> str:
        end = f"until {clock(self.end)}" if self.end else f"until `glidepool site up {self.site}`"
        comment = f": {sentence(self.comment)}" if self.comment else "."
        return f"is in downtime since {clock(self.start)}, {end}{comment}"


class SiteCannotCall(SiteReason, frozen=True):
    @property
    def detail(self) -> str:
        return (
            "gets no pilots: the pool listens only on loopback, where they cannot reach it. "
            'Under [pool] in pool.toml, set `listen = "0.0.0.0:9618"` and restart the pool; or, '
            "if a tunnel leads here, set `advertise` to its far end."
        )


class SiteLoginLost(SiteReason, frozen=True):
    error: str

    @property
    def detail(self) -> str:
        return (
            f"refused our login, which is not being retried: {sentence(self.error)} "
            f"Log in again, then run `glidepool site up {self.site}`."
        )


class SiteUnreachable(SiteReason, frozen=True):
    error: str
    retry_at: float

    @property
    def detail(self) -> str:
        return (
            f"cannot be reached: {sentence(self.error)} The next try is at {clock(self.retry_at)}."
        )


class SiteFailing(SiteReason, frozen=True):
    failures: int
    error: str
    probe_at: float | None
    """None once the pause is over."""

    @property
    def detail(self) -> str:
        after = (
            f"One more goes at {clock(self.probe_at)}" if self.probe_at else "One at a time goes"
        )
        which = (
            f"its last {self.failures:,} pilots failed. The latest:"
            if self.failures > 1
            else "its last pilot failed."
        )
        cause = sentence(self.error)
        return f"is failing: {which} {cause} {after}, to see whether it has recovered."


class SiteFull(SiteReason, frozen=True):
    setting: str
    limit: int

    @property
    def detail(self) -> str:
        return f"is at its limit of {self.setting} = {self.limit}."


class SiteOverBudget(SiteReason, frozen=True):
    resource: str
    limit: float
    charged: float
    committed: float
    cost: float

    @property
    def is_spent(self) -> bool:
        """If not, pilots that end early will leave room."""
        return self.charged + self.cost > self.limit

    @property
    def detail(self) -> str:
        held = f", its pilots may yet use {self.committed:,.2f}" if self.committed else ""
        return (
            f"is at its budget of {self.limit:,.10g} {self.resource}-hours: {self.charged:,.2f} "
            f"are charged{held}, and one more pilot could take {self.cost:,.2f}. "
            "Raise the budget, or shorten the walltime."
        )


class SiteQueued(SiteReason, frozen=True):
    pilots: int
    waited: float
    reason: str
    probing: bool

    @property
    def detail(self) -> str:
        said = f"; its batch system says: {sentence(self.reason)}" if self.reason else "."
        probe = " Only a pilot can tell whether its nodes suit the job." if self.probing else ""
        return (
            f"has {counted(self.pilots, 'pilot')} waiting in its queue, "
            f"the oldest for {length(self.waited)}{said}{probe}"
        )


class SiteStarting(SiteReason, frozen=True):
    pilots: int

    @property
    def detail(self) -> str:
        return f"has {counted(self.pilots, 'pilot')} on the way."


class ThroughGate(SiteReason, frozen=True):
    batch_id: str

    @property
    def detail(self) -> str:
        return f"runs its pilot as batch job {self.batch_id}, which the site's gate submitted."


class SiteLeftToOthers(SiteReason, frozen=True):
    cluster: int
    until: float

    @property
    def detail(self) -> str:
        return (
            f"serves cluster {self.cluster} first, until {clock(self.until)} at the latest: its "
            "jobs fit fewer sites and will take longer. A higher priority puts this job first."
        )


class SiteServesWiderFirst(SiteReason, frozen=True):
    cluster: int
    until: float

    @property
    def detail(self) -> str:
        return (
            f"gives a slot that is wide enough to cluster {self.cluster} first, until "
            f"{clock(self.until)} at the latest: its jobs need more cores, and this one should "
            "still end before your others. A higher priority puts this job first."
        )


class SiteSpared(SiteReason, frozen=True):
    until: float

    @property
    def detail(self) -> str:
        return (
            f"could take more pilots, but until {clock(self.until)} at the latest the job may wait "
            "for a slot to come free, since it should still end before your others. "
            "A priority above 0 hurries it."
        )


class SiteNotNeeded(SiteReason, frozen=True):
    @property
    def detail(self) -> str:
        return "fits, but the pilots that are running or on their way should reach the job soon."
