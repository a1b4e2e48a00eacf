"""HTCondor: a schedd on the submit host, a remote one, or an HTCondor-CE."""

from glidepool.sites.htcondor.adapter import HTCondor
from glidepool.sites.htcondor.settings import HTCondorSettings

ADAPTER = HTCondor

__all__ = ["ADAPTER", "HTCondor", "HTCondorSettings"]
