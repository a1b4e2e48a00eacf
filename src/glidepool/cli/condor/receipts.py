"""What `condor_submit` prints of the jobs that it has read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from glidepool.classad import UNDEFINED, Ad, format_ad, unparse
from glidepool.model.template import ClusterSpec, Template


def receipt(
    clusters: list[ClusterSpec], style: str, *, dry: bool, before_dots: Iterable[str] | None = None
) -> Iterator[str]:
    """`style` is `terse`, `verbose` or empty. The last has a dot for each job."""
    if style == "terse":
        yield from (f"{c['id']}.0 - {c['id']}.{c['count'] - 1}\n" for c in clusters)
        return
    yield "Dry-Run job(s)" if dry else "Submitting job(s)"
    if style == "verbose":
        for template in map(Template, clusters):
            for proc in range(template.count):
                yield f"\n** Proc {template.id}.{proc}:\n{_in_full(template.ad(proc))}"
        yield "\n"
        return
    if before_dots is None:
        yield "." * sum(cluster["count"] for cluster in clusters)
    else:
        yield from (f"{text}." for text in before_dots)
    yield "\n"
    done = "dry-run" if dry else "submitted"
    yield from (f"{c['count']} job(s) {done} to cluster {c['id']}.\n" for c in clusters)


def full_ads(clusters: list[ClusterSpec]) -> Iterator[str]:
    for template in map(Template, clusters):
        yield from ("\n" + _in_full(template.ad(proc)) for proc in range(template.count))


def differences(clusters: list[ClusterSpec]) -> Iterator[str]:
    """A text for each job: all of a cluster's first one, and how each of the others differs."""
    for template in map(Template, clusters):
        own = ["procid", "jobstatus"]
        keys = sorted(template.names.keys() - {"clusterid", *own}, key=lambda k: (len(k), k))
        shared = [key for key in keys if template.source(key, 0)]
        yield _assignments(template, 0, ["clusterid", *shared, *own])
        varying = {key: template.source(key, 0) for key in keys if key in template.patterns}
        for proc in range(1, template.count):
            changed = [key for key, first in varying.items() if template.source(key, proc) != first]
            yield _assignments(template, proc, own + changed)


def _assignments(template: Template, proc: int, keys: list[str]) -> str:
    values = ((template.names[key], template.get(key, proc)) for key in keys)
    return "\n" + "".join(
        f"{name}={unparse(UNDEFINED if value is None else value, old_escapes=True)}\n"
        for name, value in values
    )


def _in_full(ad: Ad) -> str:
    return format_ad({name: ad[name] for name in sorted(ad, key=str.lower)})
