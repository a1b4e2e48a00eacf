"""Shorthand for the tests of the submit language."""

from itertools import count

from glidepool.formats.submit import read_submit
from glidepool.model.template import Template


def options(cwd, **overrides):
    return {
        "cwd": str(cwd),
        "environ": {},
        "new_cluster": count(1).__next__,
        "strict": False,
        "owner": "ada",
        "filesystem_domain": "example.org",
        "check_files": False,
    } | overrides


def read(text, cwd="/", **overrides):
    return read_submit(text, filename="job.sub", **options(cwd, **overrides))


def ads(submission):
    templates = [Template(spec) for spec in submission.clusters]
    return [template.ad(proc) for template in templates for proc in range(template.count)]


def sources(submission):
    """Each job's attributes, as ClassAd source."""
    return [
        {name: text for key, name in template.names.items() if (text := template.source(key, proc))}
        for template in map(Template, submission.clusters)
        for proc in range(template.count)
    ]
