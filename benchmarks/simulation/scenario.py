"""The sites and the jobs that a seed stands for.

Each draw is named by what it is for, such as a site's seventh pilot, so it does not depend on what
a policy did before.
"""

from __future__ import annotations

from random import Random
from typing import Literal, NamedTuple

MINUTE, HOUR = 60.0, 3600.0
IDLE_TIMEOUT = 400.0
LONGEST_JOB = 3 * HOUR

Fault = Literal["validation", "firewall"]


class SiteSpec(NamedTuple):
    seed: int
    name: str
    cpus: int
    memory: int
    walltime: float
    capacity: int
    """How many of our pilots it will run at once, which neither policy is told."""
    max_pilots: int
    max_queued: int
    median_wait: float
    call_seconds: float
    """How long a submit, poll or cancel takes."""
    fault: Fault | None

    def queue_wait(self, ordinal: int, elapsed: float) -> float:
        load = Random(f"{self.seed} {self.name} hour {elapsed // HOUR}").lognormvariate(0, 0.7)
        luck = Random(f"{self.seed} {self.name} wait {ordinal}").lognormvariate(0, 0.5)
        return self.median_wait * load * luck

    def start_up(self, ordinal: int) -> float:
        return Random(f"{self.seed} {self.name} start {ordinal}").uniform(20, 90)


class Submission(NamedTuple):
    at: float
    cpus: int
    memory: int
    runtimes: list[float]
    max_runtime: int | None
    desired_sites: tuple[str, ...]

    def suits(self, site: SiteSpec) -> bool:
        wanted = not self.desired_sites or site.name in self.desired_sites
        return wanted and self.cpus <= site.cpus and self.memory <= site.memory


class Scenario(NamedTuple):
    sites: list[SiteSpec]
    submissions: list[Submission]


def draw(seed: int, sites: int = 20, clusters: int = 24, largest: int = 800) -> Scenario:
    random = Random(f"{seed} sites")
    faults: list[Fault | None] = ["validation", "firewall", *[None] * (sites - 2)]
    random.shuffle(faults)
    # Evenly spread on a log scale, so that every grid has both quick and slow queues.
    waits = [10 * (3 * HOUR / 10) ** (n / (sites - 1)) for n in range(sites)]
    random.shuffle(waits)
    grid = [_site(random, seed, n, waits[n], faults[n]) for n in range(sites)]
    random = Random(f"{seed} jobs")
    moments = [0.0 if n < clusters / 3 else random.uniform(0, 4 * HOUR) for n in range(clusters)]
    return Scenario(grid, [_submission(random, at, grid, largest) for at in sorted(moments)])


def _site(random: Random, seed: int, number: int, wait: float, fault: Fault | None) -> SiteSpec:
    cpus = random.choice([1, 1, 4, 8, 8, 8, 8, 16, 32])
    max_pilots = max(round(_log_uniform(random, 100, 800) / cpus), 4)
    return SiteSpec(
        seed=seed,
        name=f"site{number:02}",
        cpus=cpus,
        memory=cpus * random.choice([2000, 2500, 4000]),
        walltime=random.choice([6, 12, 24, 48]) * HOUR,
        capacity=max(round(max_pilots * random.uniform(0.3, 1.2)), 2),
        max_pilots=max_pilots,
        max_queued=min(random.choice([10, 20, 50]), max_pilots),
        median_wait=wait,
        call_seconds=_log_uniform(random, 0.3, 5),
        fault=fault,
    )


def _submission(random: Random, at: float, sites: list[SiteSpec], largest: int) -> Submission:
    cpus = random.choice([1, 1, 1, 1, 1, 2, 4, 4, 8])
    count = round(_log_uniform(random, largest / 20, largest) / cpus**0.5)
    median, spread = _log_uniform(random, 3 * MINUTE, 90 * MINUTE), random.uniform(0.1, 0.5)
    runtimes = [min(median * random.lognormvariate(0, spread), LONGEST_JOB) for _ in range(count)]
    declared = int(min(max(runtimes) * 1.5, LONGEST_JOB)) if random.random() < 1 / 3 else None
    choosy = random.random() < 0.4
    while True:  # Until some working site can run them.
        memory = cpus * random.choice([500, 1000, 2000, 2000, 3500])
        desired = random.sample([site.name for site in sites], random.randint(2, 6)) * choosy
        submission = Submission(at, cpus, memory, runtimes, declared, tuple(desired))
        if any(submission.suits(site) and not site.fault for site in sites):
            return submission


def _log_uniform(random: Random, least: float, most: float) -> float:
    return float(least * (most / least) ** random.random())
