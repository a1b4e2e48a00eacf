"""How Glidepool's own `condor_*` commands are told from HTCondor's."""

MARKER = "# glidepool-shim: written by `glidepool shims`; this is not HTCondor."
"""The second line of every shim."""
