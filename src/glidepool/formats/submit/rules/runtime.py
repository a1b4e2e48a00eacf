"""What surrounds the program as it runs: a conda or virtual environment, and its length of time."""

from __future__ import annotations

from glidepool.classad import Expr
from glidepool.formats.macros.source import shown
from glidepool.formats.submit.job import Job
from glidepool.formats.submit.rules.program import absolute
from glidepool.model.durations import FLAVOURS


def set_named_environment(job: Job) -> None:
    conda = job.setting("conda_env", "CondaEnvironment")
    virtual = job.setting("virtualenv", "VirtualEnvironment")
    if conda and virtual:
        raise virtual.invalid("virtualenv cannot be combined with conda_env", "Use only one")
    if not (setting := conda or virtual):
        return
    setting = setting.unquoted()
    if virtual or setting.map(lambda text: "path" if "/" in text else "").fixed():
        setting = job.environment = absolute(job, job.macros.cwd, setting)
    job.set_string("CondaEnvironment" if conda else "VirtualEnvironment", setting.text, setting)


def check_flavour(job: Job) -> None:
    attribute = job.attributes.get("jobflavour")
    if not attribute or not attribute.setting or attribute.source == "undefined":
        return
    value = job.value("JobFlavour")
    if isinstance(value, Expr):
        fix = 'Put one in double quotes, as in +JobFlavour = "workday", or set max_runtime'
        raise attribute.setting.invalid("+JobFlavour is not the name of a flavour", fix)
    if str(value).lower() not in FLAVOURS:
        from difflib import get_close_matches

        near = get_close_matches(str(value).lower(), FLAVOURS, n=1)
        fix = f"Did you mean {near[0]}?" if near else f"Use one of {', '.join(FLAVOURS)}"
        raise attribute.setting.invalid(f"there is no job flavour {shown(str(value))}", fix)
