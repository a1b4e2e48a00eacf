"""The `condor_*` commands: HTCondor's flags, columns and messages over Glidepool's client.

A command is a line in `main.COMMANDS` and, in the module named there, a `Syntax` called `NAME` and
a function `name(arguments)` that returns the exit status.
"""
