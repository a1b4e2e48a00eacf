"""Other people's submit files, against what HTCondor made of them."""

import json

from formats.submitting import ads, options

from glidepool.classad import parse, unparse
from glidepool.formats.submit import read_submit_file
from glidepool.model.arguments import job_arguments, job_environment


def differences(case):
    expected = json.loads((case / "expected.json").read_text().replace("$CASE", str(case)))
    settings = options(case, environ=expected["env"], macros=expected["args"])
    jobs = ads(read_submit_file("job.sub", **settings))
    if len(jobs) != expected["jobs"]:
        yield "jobs", len(jobs), expected["jobs"]
        return
    for sample in expected["sample"]:
        ad = jobs[sample["index"]]
        for name, value in (sample["attrs"] | sample["custom"] | sample["other"]).items():
            wanted = unparse(parse(value["expr"]) if isinstance(value, dict) else value)
            ours = ad.get(name.lower())
            if ours is None or unparse(ours) != wanted:
                yield name, ours, wanted
        for part, ours in (("argv", job_arguments(ad)), ("environ", job_environment(ad))):
            if ours != sample.get(part, ours):
                yield part, ours, sample[part]


def test_every_real_file_gives_htcondors_jobs(corpus):
    cases = sorted((corpus / "submit").iterdir())
    assert len(cases) > 80
    assert {case.name: found for case in cases if (found := list(differences(case)))} == {}
