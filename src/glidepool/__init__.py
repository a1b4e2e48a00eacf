"""One job queue across all the clusters a research group can use."""

__version__ = "0.1.0"
