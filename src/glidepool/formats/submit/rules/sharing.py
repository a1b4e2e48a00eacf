"""Which shared directories a job needs on its node."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from os.path import join, normpath

from glidepool.formats.macros import Invalid
from glidepool.formats.macros.source import shown
from glidepool.formats.macros.values import comment_fix, split_commas
from glidepool.formats.submit.columns import EMPTY
from glidepool.formats.submit.job import Job
from glidepool.formats.submit.rules.transfer import input_names, plugin_paths, remap_targets
from glidepool.formats.submit.shared import SharedPaths
from glidepool.model.transfer import is_url

_SEPARATORS = (",", ";", "=", "\\")
_LEAVES_THE_FOLDER = ("..", "\n.", ".\n", ":", *EMPTY)
"""What a hole needs to make a path climb or a URL, alone or with its neighbours."""


def set_shared_paths(job: Job) -> None:
    shared = job.context.files.shared
    listed = job.setting("shared_paths")
    parts = [listed.map(lambda text: _listed(text, shared)).text] if listed else []
    if not shared or job.source("UsesSharedPaths"):
        return
    parts += [_covering(job, path) for path in _single_paths(job)]
    for setting in job.inputs:
        parts += _covering_each(job, setting.text, input_names(setting))
    for rules, names in ((job.remaps, remap_targets), (job.plugins, plugin_paths)):
        parts += _covering_each(job, rules.text, names) if rules else ()
    if used := job.batch.derive(_each_once, ",".join(dict.fromkeys(parts))):
        job.set_string("UsesSharedPaths", used, listed)


def _single_paths(job: Job) -> Iterator[str]:
    yield job.iwd
    directory = job.setting("output_directory", "OutputDirectory")
    for setting in (job.executable, job.image, job.environment, directory, *job.outputs):
        if setting:
            yield setting.text


def _listed(text: str, shared: SharedPaths) -> str:
    paths = split_commas(text)
    for path in paths:
        if not path.startswith("/"):
            fix = "List absolute directories, with commas between them"
            raise Invalid(f"{shown(path)} in shared_paths is not an absolute path", fix)
        if not shared.covering(path):
            known = f"The sites share {shared.listing()}" if shared else "No site shares any"
            fix = comment_fix(path) or f"{known}. Add it to a site's shared_paths in pool.toml"
            raise Invalid(f"no site shares {shown(path)}", fix)
    return ",".join(map(shared.covering, paths))


def _each_once(listing: str) -> str:
    return ",".join(sorted(set(listing.split(",")) - {""}))


def _covering_each(job: Job, text: str, names: Callable[[str], list[str]]) -> list[str]:
    if not job.batch.contains(text, (*_SEPARATORS, "\n ")):
        return [_covering(job, name) for name in names(text)]

    def compute(iwd: str, listing: str) -> str:
        return ",".join(_cover(job, iwd, name) for name in names(listing))

    return [job.batch.derive(compute, job.iwd, text)]


def _covering(job: Job, name: str) -> str:
    """The shared directory of each job's path, without going through the jobs if they agree."""
    batch = job.batch
    start = batch.pieces(name)[0]
    may_be_absolute = not start and batch.contains(name, ("\n/",))
    path = join(job.iwd, name)
    if not (may_be_absolute or ".." in path or batch.contains(path, _LEAVES_THE_FOLDER)):
        folder, slash, stem = str(batch.pieces(path)[0]).rpartition("/")
        common = join(normpath(folder + slash), stem)
        if slash and not job.context.files.shared.any_starts_with(common):
            return _cover(job, job.iwd, name)
    return batch.derive(lambda iwd, each: _cover(job, iwd, each), job.iwd, name)


def _cover(job: Job, iwd: str, name: str) -> str:
    path = name if name.startswith("/") else f"{iwd}/{name}"
    return "" if is_url(name) else job.context.files.shared.covering(path)
