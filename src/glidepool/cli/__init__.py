"""The `glidepool` and `condor_*` commands: two thin faces on `glidepool.client`."""
