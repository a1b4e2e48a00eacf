"""Building all of a statement's jobs at once must give what building each alone gives."""

import json

from formats.submitting import read, sources
from hypothesis import given, settings
from hypothesis import strategies as st

from glidepool.formats.submit import SubmitError
from glidepool.model.template import PROC

REFERENCES = ["$(a)", "$(b)", "$(a)", "$(b)", "$(Process)", "$(a:none)", "$Fn(a)", "$(v$(b))"]
ODD = ["", " ", "  ", '"', "'", ",", "\\", "/", "$", "$$(", "(", ")", ";", "=", ":", "-", "é", "\t"]
WORDS = ["x", "y.txt", "0", "1", "07", "12", "2G", "true", "http://h/f", "$(v1)", "/dev/null"]
FIRST_JOBS_SIZES = {"DiskUsage", "ExecutableSize", "ImageSize", "TransferInputSizeMB"}
COMMANDS = [
    "arguments = {}",
    'arguments = "{}"',
    "arguments = \"-n '{}' z\"",
    "shell = echo {}",
    "environment = B={};A=1",
    'environment = "B={} A=1"',
    'environment = "B{}=1 B5=2"',
    "env = A={}",
    "output = {}",
    "log = {}",
    "executable = {}",
    "transfer_input_files = {}",
    "transfer_input_files = z, {}",
    "transfer_output_remaps = o={}",
    "batch_name = {}",
    "request_memory = {}",
    "request_cpus = {}",
    "request_gpus = {}",
    "priority = {}",
    "hold = {}",
    "retry_until = {}",
    "requirements = Memory > {}",
    'requirements = Name == "{}"',
    "+Value = {}",
    "+Value = 1 + {}",
    '+Value = "{}"',
]


def joined(*choices, most):
    parts = st.one_of(*map(st.sampled_from, choices))
    return st.lists(parts, min_size=1, max_size=most).map("".join)


commands = st.builds(
    str.format, st.sampled_from(COMMANDS), joined(REFERENCES, REFERENCES, ODD + WORDS, most=3)
)
values = joined(WORDS, WORDS, ODD, most=2)


def jobs_or_refusal(text):
    try:
        jobs = sources(read(text))
    except SubmitError:
        return None
    return [{name: job[name] for name in job.keys() - FIRST_JOBS_SIZES} for job in jobs]


@settings(max_examples=600)
@given(
    st.lists(commands, min_size=1, max_size=2),
    st.lists(st.tuples(values, values), min_size=2, max_size=3),
)
def test_jobs_built_together_equal_jobs_built_one_by_one(lines, items):
    head = "executable = run\nv1 = one\nv12 = $(a)\n" + "".join(
        f"{x} $(nothing)\n" if x.endswith("\\") else f"{x}\n" for x in lines
    )
    rows = [f"\x1f{a}\x1f{b}\x1f." for a, b in items]
    statement = "queue start, a, b, end from (\n.{}\n)\n"
    together = jobs_or_refusal(head + statement.format("\n.".join(rows)))
    # A statement with one job has no holes, and its own cluster needs no merging.
    apart = [
        jobs_or_refusal(f"Process = {proc}\n" + head + statement.format(row))
        for proc, row in enumerate(rows)
    ]
    if None in apart:
        assert together is None
    else:
        assert together == [job | {"ProcId": str(proc)} for proc, [job] in enumerate(apart)]


def test_a_large_submit_is_little_more_than_its_item_file(tmp_path):
    items = "".join(f"sample{n}, {n * 7}, f{n % 9}.dat, {1 + n % 4}\n" for n in range(20_000))
    (tmp_path / "items").write_text(items)
    submission = read(
        """
        executable = run
        arguments = "--name $(name) --seed $(seed) $(Process)"
        output = out/$(name).out
        error = out/$(name).$(Process).err
        transfer_input_files = common.dat, in/$(file)
        +Sample = "$(name)"
        +Seed = $(seed)
        request_memory = $(size)GB
        queue name, seed, file, size from items
        """,
        tmp_path,
    )
    assert len(json.dumps(submission.clusters)) < 1.2 * len(items)
    last = sources(submission)[-1]
    assert last["Arguments"] == '"--name sample19999 --seed 139993 19999"'
    assert last["RequestMemory"] == "4096"


def test_ten_million_numbered_jobs_store_nothing_for_each():
    [cluster] = read("executable = run\noutput = $(Process).out\nqueue 10000000").clusters
    assert (cluster["count"], cluster["fields"]) == (10_000_000, [])
    assert cluster["attributes"]["Out"] == ['"', PROC, '.out"']


def test_jobs_that_need_different_clauses_keep_their_order():
    jobs = sources(read("executable = run\nrequest_cpus = $(n)\nqueue 2 n in 4, 1, 2"))
    assert [job["RequestCpus"] for job in jobs] == ["4", "4", "1", "1", "2", "2"]
    assert ["Cpus >=" in job["Requirements"] for job in jobs] == [1, 1, 0, 0, 1, 1]


def test_every_job_draws_its_own_random_numbers():
    draw = "$RANDOM_INTEGER(1, 1000000000000)"
    jobs = sources(read(f"executable = run\n+A = {draw}\n+B = {draw}\nqueue 5"))
    assert len({job[name] for job in jobs for name in "AB"}) == 10
