"""Standard streams and file transfer."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from glidepool.formats.macros.source import shown
from glidepool.formats.macros.values import split_commas, split_list
from glidepool.formats.submit.columns import EDGE_SPACE, EMPTY
from glidepool.formats.submit.job import Job, Setting
from glidepool.model.transfer import is_url

_LIST_MARKS = (",", *EMPTY, *EDGE_SPACE)
_MODE_ALIASES = {"TRUE": "YES", "ALWAYS": "YES", "FALSE": "NO", "NEVER": "NO", "AUTO": "IF_NEEDED"}
_MOMENT_ALIASES = {
    "ALWAYS": "ON_EXIT_OR_EVICT",
    "ONEXIT": "ON_EXIT",
    "ONSUCCESS": "ON_SUCCESS",
    "NONE": "NEVER",
}


def set_streams(job: Job) -> None:
    for command, alias, name, files in (
        ("input", "stdin", "In", job.inputs),
        ("output", "stdout", "Out", job.outputs),
        ("error", "stderr", "Err", job.outputs),
    ):
        transfer = job.flag(f"transfer_{command}", f"Transfer{name}", default=True)
        stream = job.setting(f"stream_{command}", f"Stream{name}")
        streamed = stream.boolean() if stream else "false"
        setting = job.setting(command, alias)
        job.set(name, setting.string() if setting else '"/dev/null"', setting)
        if setting and transfer and not _is_null(setting):
            job.set(f"Stream{name}", streamed, stream)
            files.append(setting)
        else:
            job.set(f"Transfer{name}", "false")


def _is_null(setting: Setting) -> bool:
    literals = [piece for piece in setting.batch.pieces(setting.text) if isinstance(piece, str)]
    if any(literal not in "/dev/null" for literal in literals):
        return False
    return bool(setting.map(lambda text: "null" if text == "/dev/null" else "").fixed())


def _file_list(setting: Setting | None) -> Setting | None:
    return setting and setting.unquoted().map(lambda x: ",".join(split_commas(x)), _LIST_MARKS)


def set_transfers(job: Job) -> None:
    inputs = _file_list(job.setting("transfer_input_files", "TransferInputFiles"))
    if inputs and not job.is_present(inputs.text):
        inputs = None
    outputs = _file_list(job.setting("transfer_output_files", "TransferOutputFiles"))
    image = _container_image(job)
    transfers = _set_mode(job, inputs or outputs or image)
    if inputs:
        job.inputs.append(inputs)
    lists = [setting for setting in (inputs, image) if setting]
    if transfers and job.universe == "java" and job.executable:
        jars = _file_list(job.setting("jar_files", "JarFiles"))
        if lists:  # HTCondor lists these only beside other inputs.
            lists += [setting for setting in (job.executable, jars) if setting]
        job.set("Cmd", '"java"')
        job.set("TransferExecutable", "false")
    if lists:
        job.set_string("TransferInput", ",".join(setting.text for setting in lists), lists[0])
    if outputs:
        job.set("TransferOutput", outputs.string(), outputs)
    if public := _file_list(job.setting("public_input_files", "PublicInputFiles")):
        job.set("PublicInputFiles", public.string(), public)
    if remaps := job.setting("transfer_output_remaps", "TransferOutputRemaps"):
        remaps = remaps.unquoted()
        if job.is_present(remaps.text):
            job.set("TransferOutputRemaps", remaps.string(), remaps)
            job.remaps = remaps
    _set_url_transfers(job, transfers)


def _set_url_transfers(job: Job, transfers: bool) -> None:
    if plugins := job.setting("transfer_plugins", "TransferPlugins"):
        job.plugins = plugins = plugins.unquoted()
        job.set("TransferPlugins", plugins.string(), plugins)
        for rule in filter(str.strip, plugins.fixed().split(";")):
            schemes, _, path = rule.partition("=")
            if not (split_list(schemes) and path.strip()):
                cause = f"{shown(rule.strip())} in {plugins.name} is not SCHEME=PLUGIN"
                raise plugins.invalid(cause, "Write, for example: box,gdrive=one.py; tar=other.sh")
    if destination := job.setting("output_destination", "OutputDestination"):
        job.set("OutputDestination", destination.string(), destination)
        if not is_url(url := job.batch.first(destination.text)) and "$$(" not in url:
            cause = f"{destination.name} is {shown(url)}, which is not a URL"
            raise destination.invalid(cause, "For a directory, use output_directory")
        if not transfers:
            cause = f"{destination.name} needs file transfer, but should_transfer_files is NO"
            raise destination.invalid(cause, "Remove one of them")


def alone(name: str) -> list[str]:
    return [name]


def input_names(setting: Setting) -> Callable[[str], list[str]]:
    """How to find the names in one of `Job.inputs`."""
    return alone if setting.name.lower() in ("input", "stdin") else split_commas


def plugin_paths(plugins: str) -> list[str]:
    return [path for rule in plugins.split(";") if (path := rule.partition("=")[2].strip())]


def remap_targets(remaps: str) -> list[str]:
    targets = re.findall(r"(?<!\\)=((?:\\.|[^;])*)", remaps)
    return [re.sub(r"\\([;=])", r"\1", target).strip() for target in targets]


def _set_mode(job: Job, files: Setting | None) -> bool:
    """Settle whether and when files are transferred; false if they never are."""
    should = job.setting("should_transfer_files", "ShouldTransferFiles")
    when = job.setting("when_to_transfer_output", "WhenToTransferOutput")
    moments = "ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS", "NEVER"
    mode = should.choice("YES", "NO", "IF_NEEDED", aliases=_MODE_ALIASES) if should else "IF_NEEDED"
    moment = (
        when.choice(*moments, aliases=_MOMENT_ALIASES)
        if when
        else "NEVER"
        if mode == "NO"
        else "ON_EXIT"
    )
    if job.universe == "vm":
        evict = job.source("JobVMCheckpoint") == "true"
        mode, moment = "YES", "ON_EXIT_OR_EVICT" if evict else "ON_EXIT"
    elif not should and moment == "ON_EXIT_OR_EVICT":
        mode = "YES"
    if when and (
        (mode == "NO") != (moment == "NEVER") or (mode, moment) == ("IF_NEEDED", "ON_EXIT_OR_EVICT")
    ):
        cause = f"{when.name} = {moment} contradicts should_transfer_files = {mode}"
        raise when.invalid(cause, "Remove one of them")
    if mode == "NO" and files:
        cause = f"{files.name} needs file transfer, but should_transfer_files is NO"
        raise files.invalid(cause, "Remove one of them")
    job.set_string("ShouldTransferFiles", mode, should)
    if mode != "NO":
        job.set_string("WhenToTransferOutput", moment, when)
    return mode != "NO"


def _container_image(job: Job) -> Setting | None:
    """The container image, if it has to be sent with the job."""
    if job.universe != "container":
        return None
    setting = job.image
    image = setting.fixed() if setting else ""
    if job.source("TransferContainer") == "false" or image.startswith("/cvmfs"):
        job.set("ContainerImageSource", '"local"')
        return None
    if not image:
        return None
    path = os.path.normpath(os.path.join(job.iwd, image))
    if ":" not in image and job.context.files.shared.covering(path):
        job.set_string("ContainerImage", path, setting)
        job.set("ContainerImageSource", '"local"')
        return None
    scheme, colon, _ = image.partition(":")
    job.set_string("ContainerImageSource", scheme if colon else "cedar")
    if image.startswith(("docker://", "oras://")):
        return None
    job.set_string("ContainerImage", image.removesuffix("/").rpartition("/")[2], setting)
    job.set_string("ContainerImageFullPath", image, setting)
    return setting
