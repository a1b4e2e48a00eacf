"""The job's files as they are on this machine: their sizes, and whether they are usable."""

from __future__ import annotations

import os
from collections.abc import Iterator

from glidepool.formats.macros import Invalid
from glidepool.formats.macros.source import shown
from glidepool.formats.submit.columns import EMPTY
from glidepool.formats.submit.files import is_local
from glidepool.formats.submit.job import Job, Setting
from glidepool.formats.submit.rules.resources import KIB, to_size
from glidepool.formats.submit.rules.transfer import remap_targets

_RUNS_ELSEWHERE = ("docker", "container", "grid", "vm")


def set_sizes(job: Job) -> None:
    """These are estimates, taken from the first job of the batch."""
    files, first = job.context.files, job.batch.first
    program = files.kib(first(job.executable.text)) if job.executable else 0
    iwd = first(job.iwd)
    names = (name for setting in job.inputs for name in first(setting.text).split(","))
    total = program + sum(files.kib(os.path.join(iwd, name)) for name in names if is_local(name))
    job.set("ExecutableSize", str(program))
    job.set("TransferInputSizeMB", str(-(-total // 1024)))
    for command, name, estimate in (
        ("image_size", "ImageSize", program),
        ("disk_usage", "DiskUsage", total),
    ):
        if not job.copy(lambda setting: setting.map(_positive_kib).text, command, name):
            job.set(name, str(estimate))


def _positive_kib(text: str) -> str:
    size = to_size(text, KIB)
    if size is None or size < 1:
        raise Invalid(f"{shown(text)} is not a size", "Write KiB, or a size such as 20MB")
    return str(size)


def check_files(job: Job) -> None:
    skip = job.setting("skip_filechecks")
    files = job.context.files
    if (skip and (skip.fixed().lower() == "warn" or skip.flag())) or not files.enabled:
        return
    _check_program(job)
    for setting in job.inputs:
        names = (
            [setting.text]
            if setting.name.lower() in ("input", "stdin")
            else setting.text.split(",")
        )
        for name in names:
            _check_input(job, name, setting)
    for setting in job.outputs:
        if not job.source("OutputDestination"):
            _check_folder(job, setting.text, setting)
    for name in ("UserLog", "DAGManNodesLog"):
        if (attribute := job.attributes.get(name.lower())) and attribute.setting:
            _check_folder(job, attribute.setting.text, attribute.setting)
    if job.remaps:
        _check_remaps(job, job.remaps)


def _check_program(job: Job) -> None:
    setting = job.executable
    sent = job.source("TransferExecutable") != "false"
    if not setting or (not sent and job.universe in _RUNS_ELSEWHERE):
        return
    for path in job.batch.distinct(setting.text):
        if "$$" not in path:
            run = job.universe != "java"
            job.context.files.check_program(path, setting.where, required=sent, run=run)


def _paths(job: Job, name: str, *, is_list: bool = False) -> Iterator[str]:
    """The distinct local paths that a name stands for."""
    for pair in job.batch.distinct(f"{job.iwd}\0{name}"):
        iwd, _, names = pair.partition("\0")
        for entry in names.split(",") if is_list else [names]:
            if is_local(entry):
                yield os.path.join(iwd, entry.replace("#pArAlLeLnOdE#", "0"))


def _is_leaf(job: Job, name: str) -> bool:
    """Whether the text is, for every job, the name of one local file with no directory."""
    return (
        "$" not in name
        and "#" not in name
        and not job.batch.contains(name, ("/", ",", "$", *EMPTY))
    )


def _check_input(job: Job, name: str, setting: Setting) -> None:
    files, batch = job.context.files, job.batch
    folder, slash, leaf = name.rpartition("/")
    if batch.columns(leaf) and _is_leaf(job, leaf) and not batch.columns(job.iwd + folder):
        for path in _paths(job, folder + slash or "./"):
            files.check_inputs(
                path.removesuffix("/./").rstrip("/") + "/", batch.distinct(leaf), setting.where
            )
    else:
        is_list = setting.name.lower() not in ("input", "stdin")
        for path in _paths(job, name, is_list=is_list):
            files.check_inputs("", [path], setting.where)


def _check_folder(job: Job, name: str, setting: Setting) -> None:
    folder, slash, leaf = name.rpartition("/")
    if not job.batch.contains(leaf, "/"):
        if not slash:
            return
        name = folder + slash
    folders = map(os.path.dirname, _paths(job, name))
    job.context.files.check_folders(folders, setting.name, setting.where)


def _check_remaps(job: Job, remaps: Setting) -> None:
    tangled = job.batch.contains(remaps.text, (";", "=", "\\", " "))
    if not tangled:
        for target in remap_targets(remaps.text):
            _check_folder(job, target, remaps)
        return
    for pair in job.batch.distinct(f"{job.iwd}\0{remaps.text}"):
        iwd, _, text = pair.partition("\0")
        paths = (os.path.join(iwd, target) for target in remap_targets(text) if is_local(target))
        job.context.files.check_folders(map(os.path.dirname, paths), remaps.name, remaps.where)
