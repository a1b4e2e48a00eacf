"""What outlives the server: the event log, current state, history and files."""
