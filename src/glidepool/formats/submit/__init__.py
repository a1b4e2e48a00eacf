"""HTCondor's submit language, read into cluster templates.

The jobs of a queue statement are built together, once: `columns` lets one text stand for all of
them, `job` is what the `rules` write that ad with, and `cluster` packs the result.
"""

from glidepool.formats.submit.notes import SubmitError, Unsupported
from glidepool.formats.submit.submission import (
    Submission,
    describe_jobs,
    read_submit,
    read_submit_file,
)

__all__ = [
    "Submission",
    "SubmitError",
    "Unsupported",
    "describe_jobs",
    "read_submit",
    "read_submit_file",
]
