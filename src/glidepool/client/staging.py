"""What a submit does with the user's files before it queues anything."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from glidepool.classad import Scope
from glidepool.client.connection import Connection
from glidepool.client.errors import GlidepoolError
from glidepool.client.inputs import BadInput, Listing, NoRoom, Uploader
from glidepool.formats.macros.values import split_commas
from glidepool.formats.submit.shared import SharedPaths
from glidepool.model import transfer
from glidepool.model.api import Input, SubmittedCluster
from glidepool.model.template import ClusterSpec, Template

SMALL_INPUT_BYTES = 16 * 1024 * 1024
BYTES_PER_SUBMIT = 256 * 1024 * 1024
_LEAST_FILE_BYTES = 16 * 1024
"""What even an empty file counts as, so that a host of tiny ones does not hold up a submit."""
_PATH_KEYS = ("iwd", "cmd", "in", "transferinput")


def snapshot_inputs(
    connection: Connection,
    specs: list[ClusterSpec],
    warn: Callable[[str], None] | None = None,
    advise: Callable[[str], None] | None = None,
) -> list[SubmittedCluster]:
    """Store executables and small inputs, and stamp the rest. `warn` makes a bad one no error.

    `advise` is told of jobs whose inputs are too large for the pool's store.
    """
    snapshots = _Snapshots(connection, warn)
    clusters: list[SubmittedCluster] = []
    for spec in specs:
        taken = {path: snapshots.take(path, always) for path, always in _local_inputs(spec).items()}
        clusters.append({"spec": spec, "inputs": {p: it for p, it in taken.items() if it}})
        if advise and (warning := snapshots.oversized(spec, taken)):
            advise(warning)
    snapshots.uploader.flush()
    return clusters


def create_user_logs(specs: list[ClusterSpec]) -> None:
    """Make sure that each log exists and can be appended to."""
    ads = (ad for spec in specs for ad in _distinct_ads(spec, ("iwd", "userlog")))
    for path in filter(_is_fixed, dict.fromkeys(transfer.user_path(ad, "userlog") for ad in ads)):
        try:
            os.close(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666))
        except OSError as error:
            fix = "Create its directory" if isinstance(error, FileNotFoundError) else "Mend that"
            raise GlidepoolError(
                f"Cannot write the user log {path!r}: {error.strerror}. {fix}, or change `log`."
            ) from None


class _Snapshots:
    def __init__(self, connection: Connection, warn: Callable[[str], None] | None) -> None:
        self.uploader = Uploader(connection)
        self._warn = warn
        self._allowance = BYTES_PER_SUBMIT
        self._taken: dict[str, Input | None] = {}
        self._large_bytes: dict[str, int] = {}

    def oversized(self, spec: ClusterSpec, paths: Iterable[str]) -> str | None:
        """Name a job whose inputs, which are among these, can never all be in the store."""
        sizes = self._large_bytes
        if not self.uploader.excess("", sum(sizes.get(path, 0) for path in paths)):
            return None
        template = _narrowed(spec, transfer.INPUT_KEYS)
        procs = list(_unlike(template))
        for proc, ad in zip(procs, _ads(template, procs), strict=True):
            total = sum(sizes.get(path, 0) for path in {s.path for s in transfer.sources(ad)})
            if cause := self.uploader.excess(f"The inputs of job {spec['id']}.{proc}", total):
                return f"{cause}. Such jobs will be held, unless they run in place."
        return None

    def take(self, path: str, whatever_its_size: bool) -> Input | None:
        """None leaves the input to be read when a job needs it."""
        if path not in self._taken:
            self._taken[path] = None
            try:
                self._taken[path] = self._snapshot(Listing(path), whatever_its_size)
            except BadInput as error:
                if error.path == path and isinstance(error.__context__, FileNotFoundError):
                    return None  # The reader has reported it, and it may yet appear.
                if not self._warn:
                    raise
                self._warn(f"{error} Jobs that need it will be held.")
        return self._taken[path]

    def _snapshot(self, listing: Listing, whatever_its_size: bool) -> Input:
        self._large_bytes[listing.path] = listing.large_bytes
        if not whatever_its_size:
            cost = sum(max(size, _LEAST_FILE_BYTES) for size in listing.sizes)
            if sum(listing.sizes) > SMALL_INPUT_BYTES or cost > self._allowance:
                return {"stamp": listing.stamp}
            self._allowance -= cost
        try:
            return self.uploader.store_latest(listing)
        except NoRoom:
            return {"stamp": listing.stamp}


def _local_inputs(spec: ClusterSpec) -> dict[str, bool]:
    """The paths that the cluster's jobs read, and whether each is an executable."""
    paths: dict[str, bool] = {}
    shared = _shared_paths(spec)
    template = _narrowed(spec, transfer.INPUT_KEYS)
    procs = _unlike_here(template, shared) if shared else _unlike(template)
    for ad in _ads(template, procs):
        program = transfer.executable(ad)
        for source in transfer.sources(ad):
            if _is_fixed(source.path) and not shared.covering(source.path):
                paths[source.path] = paths.get(source.path) or source == program
    return paths


def _shared_paths(spec: ClusterSpec) -> SharedPaths:
    ads = _distinct_ads(spec, ("usessharedpaths",))
    return SharedPaths(directory for ad in ads for directory in transfer.shared_directories(ad))


def _unlike_here(template: Template, shared: SharedPaths) -> Iterable[int]:
    """As `_unlike`, but jobs that differ only in their shared files count as alike."""
    if not template.patterns:
        return [0]
    procs = range(template.count)
    folders = template.column("iwd", procs)
    keys = (key for key in template.names if key in template.patterns or "iwd" in template.patterns)

    def local_part(key: str, folder: str, source: str) -> object:
        if key not in _PATH_KEYS or not source:
            return source
        if not (_is_plain_string(folder) and _is_plain_string(source)):
            return folder, source
        names = split_commas(source[1:-1]) if key == "transferinput" else [source[1:-1]]
        paths = [name if name[:1] == "/" else f"{folder[1:-1]}/{name}" for name in names]
        return tuple(shared.unshared(paths))

    columns = [map(partial(local_part, key), folders, template.column(key, procs)) for key in keys]
    return dict(zip(zip(*columns, strict=True), procs, strict=True)).values()


def _is_plain_string(source: str) -> bool:
    return source[:1] == source[-1:] == '"' and source.count('"') == 2 and "\\" not in source


def _is_fixed(path: str) -> bool:
    """Whether it names a local file, and the same one wherever the job runs."""
    return path.startswith("/") and "$$(" not in path


def _distinct_ads(spec: ClusterSpec, keys: tuple[str, ...]) -> Iterator[Scope]:
    """These attributes, once for each group of jobs that agree on them."""
    template = _narrowed(spec, keys)
    return _ads(template, _unlike(template))


def _narrowed(spec: ClusterSpec, keys: tuple[str, ...]) -> Template:
    attributes = {name: v for name, v in spec["attributes"].items() if name.lower() in keys}
    used = {part for v in attributes.values() if not isinstance(v, str) for part in v}
    # Indexing a field takes time for every job, so leave out those that are not needed.
    fields = [text if number in used else "" for number, text in enumerate(spec["fields"])]
    return Template({**spec, "attributes": attributes, "fields": fields})


def _unlike(template: Template) -> Iterable[int]:
    """One job from each group of those with the same attributes."""
    return (procs[0] for procs in template.group(template.names, range(template.count)))


def _ads(template: Template, procs: Iterable[int]) -> Iterator[Scope]:
    for proc in procs:
        yield {key: v for key in template.names if (v := template.get(key, proc)) is not None}
