"""One small adapter for each batch system, and the script that starts a pilot there."""
