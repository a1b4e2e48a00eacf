"""The process that feeds the core, commits what it decides, and only then acts."""
