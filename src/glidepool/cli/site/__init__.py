"""The `glidepool site ...` commands."""
