"""The clauses that HTCondor adds to the author's Requirements.

Each is written in canonical form, so that the whole needs no parsing. Most are left out when the
author's own expression already tests the machine attribute in question.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from glidepool.classad import UNDEFINED, Expr, parse_value
from glidepool.formats.macros import Invalid
from glidepool.formats.macros.values import split_list
from glidepool.formats.submit.columns import EMPTY, HOLE
from glidepool.formats.submit.expansion import ARCH
from glidepool.formats.submit.job import Job
from glidepool.formats.submit.rules.policy import is_deferred
from glidepool.formats.submit.rules.universes import image_kind
from glidepool.formats.submit.sources import COUNT, is_column_of, references

_OPSYS = {f"opsys{end}" for end in ("", "andver", "longname", "shortname", "name", "legacy")}
_TRANSFERRING = ("vanilla", "docker", "container", "parallel", "java", "vm")
_SAME_DOMAIN = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_ENCRYPTED = [f"{no}Encrypt{way}Files" for no in ("", "Dont") for way in ("Input", "Output")]


def set_requirements(job: Job) -> None:
    setting = job.setting("requirements")
    if job.source("Requirements"):
        if setting:
            job.notes.warn(setting.where, "this line is unused, as +Requirements replaces it")
        return
    own = setting.expression() if setting else ""
    clauses = [f"({own})"] if own else []
    if job.universe != "grid" or job.source("GridResource").lower().startswith('"condor'):
        names = job.batch.derive(lambda source: " ".join(sorted(references(source))), own)
        tested = set(job.batch.fixed(names).split())
        if setting and "requirements" in tested:
            fix = "To extend an earlier line, write $(requirements)"
            raise setting.invalid("requirements refers to itself", fix)
        for part in (_platform, _resources, _transfer, _features):
            clauses += part(job, tested)
    job.set("Requirements", " && ".join(clauses) or "true", setting)


def _platform(job: Job, tested: set[str]) -> Iterator[str]:
    if job.universe == "java":
        yield "TARGET.HasJava"
        return
    if "arch" not in tested:
        yield f'(TARGET.Arch == "{ARCH}")'
    if job.universe == "vm":
        yield "(TARGET.HasVM =?= true) && (TARGET.VM_Type == MY.JobVMType)"
        yield "(TARGET.VM_AvailNum > 0)"
    elif job.universe == "docker":
        yield "TARGET.HasDocker"
        if job.value("DockerNetworkType") not in (None, "host", "none", "nat"):
            yield "StringListMember(My.DockerNetworkType,TARGET.DockerNetworks)"
    elif job.universe == "container":
        kind = (
            "DockerImage"
            if job.source("DockerImage")
            else image_kind(str(job.value("ContainerImage")))
        )
        yield "TARGET.HasContainer"
        yield "TARGET.Has" + kind.replace("DockerImage", "DockerURL")
    elif not tested & _OPSYS:
        yield '(TARGET.OpSys == "LINUX")'


def _resources(job: Job, tested: set[str]) -> Iterator[str]:
    if not job.source("RequestDisk"):
        if "disk" not in tested:
            yield "(TARGET.Disk >= DiskUsage)"
    elif "disk" in tested or _may_exceed(job, "RequestDisk", 0):
        yield "(TARGET.Disk >= RequestDisk)"
    if job.universe == "vm":
        yield from _vm_resources(job)
    elif _may_exceed(job, "RequestMemory", 1):
        yield "(TARGET.Memory >= RequestMemory)"
    if job.universe != "grid" and "cpus" not in tested and _may_exceed(job, "RequestCpus", 1):
        yield "(TARGET.Cpus >= RequestCpus)"
    for key in sorted(key for key in job.attributes if key.startswith("request")):
        name = job.attributes[key].name
        resource = name[len("request") :]
        if len(resource) < 2 or resource[0] == "_":
            continue
        if resource.lower() in ("cpus", "disk", "memory") or resource.lower() in tested:
            continue
        kind = job.batch.fixed(job.batch.derive(_kind_of_request, job.source(name)))
        if kind == "pattern":
            yield f"regexp({name},TARGET.{resource})"
        elif kind and job.source(f"Require{resource}"):
            yield f"(countMatches(MY.Require{resource},TARGET.Available{resource}) >= {name})"
        elif kind:
            yield f"(TARGET.{resource} >= {name})"


def _may_exceed(job: Job, name: str, least: int) -> bool:
    def exceeds(source: str) -> str:
        value = parse_value(source) if source else 0
        return "" if isinstance(value, int | float) and value <= least else "yes"

    source = job.source(name)
    if is_column_of(job.batch, source, COUNT) and min(map(int, job.batch.distinct(source))) > least:
        return True
    return bool(job.batch.fixed(job.batch.derive(exceeds, source)))


def _kind_of_request(source: str) -> str:
    value = parse_value(source)
    if isinstance(value, Expr):
        value = value.evaluate(None, None)
    if isinstance(value, str):
        return value and "pattern"
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return "amount" if value is UNDEFINED or (is_number and value > 0) else ""  # type: ignore[operator]


def _vm_resources(job: Job) -> Iterator[str]:
    if job.value("JobVMType") != "xen":
        yield "(TARGET.TotalMemory >= MY.JobVMMemory)"
    yield "(TARGET.VM_Memory >= MY.JobVMMemory)"
    if job.value("JobVMNetworking") is True:
        yield "TARGET.VM_Networking"
    if job.source("JobVMNetworkingType"):
        yield 'stringListIMember(JobVMNetworkingType,TARGET.VM_Networking_Types,",")'


def _transfer(job: Job, tested: set[str]) -> Iterator[str]:
    if job.universe not in _TRANSFERRING:
        return
    mode = str(job.value("ShouldTransferFiles")).upper()
    any_domain = "filesystemdomain" not in tested
    if mode == "NO":
        if any_domain:
            yield _SAME_DOMAIN
    elif not tested & {"hasfiletransfer", "hasjobtransferplugins"}:
        able = f"({' && '.join(_transfer_abilities(job, tested))})"
        yield f"({_SAME_DOMAIN} || {able})" if mode == "IF_NEEDED" and any_domain else able


def _transfer_abilities(job: Job, tested: set[str]) -> Iterator[str]:
    plugins = job.value("TransferPlugins")
    yield "TARGET.HasJobTransferPlugins" if plugins else "TARGET.HasFileTransfer"
    if "hasperfileencryption" not in tested and any(map(job.source, _ENCRYPTED)):
        yield "TARGET.HasPerFileEncryption"
    if (
        job.source("TransferCheckpoint")
        or job.value("PreserveRelativePaths") is True
        or job.value("WhenToTransferOutput") == "ON_SUCCESS"
    ):
        yield 'versioncmp(split(TARGET.CondorVersion)[1],"8.9.7") >= 0'
    rules = plugins.lower().split(";") if isinstance(plugins, str) else []
    brought = {scheme for rule in rules for scheme in split_list(rule.partition("=")[0])}
    names = ("TransferInput", "OutputDestination", "TransferOutputRemaps")
    used = _each_once([scheme for name in names for scheme in _url_schemes(job, name)])
    schemes = [scheme for scheme in used if scheme.lower() not in brought]
    if schemes:
        job.set_string("WantTransferPluginMethods", ",".join(schemes))
    if "hasfiletransferpluginmethods" not in tested:
        for scheme in schemes:
            yield f'stringListIMember("{scheme}",TARGET.HasFileTransferPluginMethods)'


def _url_schemes(job: Job, name: str) -> list[str]:
    """The schemes of the URLs in an attribute that lists files or remaps."""
    source = job.source(name)
    if ":" not in source and not job.batch.contains(source, ":"):
        return []

    def find(text: str) -> str:
        if re.search(rf"{HOLE}[\w+.-]*:|:/?{HOLE}", text):
            raise Invalid("the scheme varies", "")
        schemes = re.findall(r'(?i)[",=]\s*(?:[a-z0-9.+-]*\+)?([a-z][a-z0-9.-]*)://', text)
        return " ".join(_each_once(schemes))

    return job.batch.fixed(job.batch.derive(find, source, unless=(":", *EMPTY))).split()


def _each_once(schemes: list[str]) -> list[str]:
    """In order, and spelt as they first were."""
    spellings = {scheme.lower(): scheme for scheme in reversed(schemes)}
    return [spellings[key] for key in sorted(spellings)]


def _features(job: Job, tested: set[str]) -> Iterator[str]:
    if job.source("ToolDaemonCmd") and "hastdp" not in tested:
        yield "TARGET.HasTDP"
    if job.value("EncryptExecuteDirectory") is True:
        yield "TARGET.HasEncryptExecuteDirectory"
    if is_deferred(job):
        if job.universe != "local":
            yield "TARGET.HasJobDeferral"
        yield (
            "(((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime))"
            " && (time() < (DeferralTime + DeferralWindow)))"
        )
    if job.value("WantFTOnCheckpoint") is True and "hasselfcheckpointtransfers" not in tested:
        yield "TARGET.HasSelfCheckpointTransfers"
    if isinstance(cuda := job.value("CUDAVersion"), str):
        version = re.fullmatch(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?", cuda)
        if not version:
            cause = "cuda_version is not a version"
            raise Invalid(cause, "Write one such as 12 or 12.1", job.origin("CUDAVersion"))
        major, minor = int(version[1]), int(version[2] or 0)
        number = major if major >= 1000 and not version[2] else major * 1000 + minor % 100
        job.set("CUDAVersion", str(number))
        yield "CUDAVersion <= TARGET.CUDAMaxSupportedVersion"
