import os

import pytest
from formats.submitting import read

from glidepool.formats.submit import SubmitError


@pytest.fixture
def check(tmp_path):
    (tmp_path / "run.sh").write_text("#!/bin/sh\n")
    (tmp_path / "bare.sh").write_text("echo hello\n")
    (tmp_path / "dos.sh").write_bytes(b"#!/bin/sh\r\necho hello\r\n")
    (tmp_path / "data").mkdir()
    for n in range(100):
        (tmp_path / "data" / f"{n}.txt").touch()

    def check(lines, strict, queue="queue 100"):
        text = f"executable = run.sh\n{lines}\n{queue}"
        return read(text, tmp_path, strict=strict, check_files=True)

    return check


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("executable = absent.sh", "absent.sh': No such file"),
        ("executable = bare.sh", "no #! line"),
        ("executable = bare.sh\ntransfer_executable = false", "no #! line"),
        ("executable = dos.sh", "Windows line ends"),
        ("executable = run.sh -v", "other words in arguments"),
        ('executable = "run.sh"', "Remove the quotes"),
        ("executable = ~/run.sh", "$ENV(HOME)"),
        ("executable = sh", "bin/sh and add transfer_executable = false"),
        ("input = $HOME/data", "$ENV(HOME)"),
        ("output = ~/out", "$ENV(HOME)"),
        ("output = data", "is the directory"),
        ("log = data/", "is the directory"),
        ("error = err # mine", "a # in mid-line is data"),
        ("output = ./same\nlog = same", "would overwrite log"),
        ("output = run.sh\ninput = run.sh", "would overwrite input"),
        ("transfer_output_files = *.txt", "no wildcards"),
        ("request_memory = 2,5GB", "asks for only 2,"),
        ("request_memory = 16,000", "asks for only 16,"),
        ('allowed_execute_duration = "90m"', "Write 5400"),
        ("input = absent", "absent' does not exist"),
        ("transfer_input_files = run.sh, data/*.txt", "wildcards"),
        ("transfer_input_files = run.sh data", "put commas"),
        ("transfer_input_files = data/1$(Process).txt", "data/110.txt' does not exist"),
        ("transfer_input_files = d$(Process)/f", "d0/f' does not exist"),
        ("output = out/$(Process)", "/out' for output does not exist"),
        ("log = logs$(Process)/log", "/logs0' for log does not exist"),
        ('transfer_output_remaps = "a = data/a; b = results/$(Process)"', "/results' for"),
        ("request_memroy = 1024", "Did you mean request_memory?"),
        ("request_cpu = 2", "Did you mean request_cpus?"),
        ("request_gpu = 1", "Did you mean request_gpus?"),
        ("transfer_input_file = run.sh", "Did you mean transfer_input_files?"),
        ("ouput = o", "Did you mean output?"),
        ("arguments = \u201ca b\u201d", "curly quote"),
        ('request_memory = "2GB"', "Remove the quotes"),
        ("transfer_executable = no", "is taken as true"),
    ],
)
def test_a_likely_mistake_is_refused_or_else_warned_of_once(check, line, words):
    with pytest.raises(SubmitError) as refusal:
        check(line, strict=True)
    assert str(refusal.value).startswith("job.sub:2: ")
    assert words in str(refusal.value)
    [warning] = check(line, strict=False).warnings
    assert warning.startswith(str(refusal.value))


@pytest.mark.parametrize(
    ("line", "words"), [("output = data/out", "cannot write"), ("input = run.sh", "permissions")]
)
def test_a_lack_of_permission_is_named(check, monkeypatch, line, words):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may do anything.
    with pytest.raises(SubmitError, match=words):
        check(line, strict=True)


def test_repeated_faults_are_counted(check):
    [warning] = check("input = data/1$(Process).txt", strict=False).warnings
    assert warning.endswith("(89 more like this.)")


@pytest.mark.parametrize(
    "lines",
    [
        "transfer_input_files = data/$(Process).txt, data/, https://h/f, $$(OpSys).bin",
        "initialdir = data\ninput = $(Process).txt\noutput = ../data/$(Process).out",
        "executable = /opt/elsewhere/program\ntransfer_executable = false",
        "executable = /bin/sh",
        "input = absent\nskip_filechecks = true",
        "outputs = data\narguments = $(outputs)",
        "input = run.sh\noutput = run.sh\nshould_transfer_files = YES",
        "output = /dev/stdout\nerror = /dev/stdout\nlog = /dev/null",
        "arguments = $(extra) $(Proces:0) $$(Proces)",
        "request_tpus = 1\nrequest_licenses = 2",
    ],
)
def test_sound_files_pass_in_silence(check, lines):
    assert check(lines, strict=True).warnings == []


@pytest.mark.parametrize(
    ("lines", "queue", "warning"),
    [
        ("colour = red", "queue", "job.sub:2: the line 'colour = red' is unused. Is it a typo?"),
        ("require_gpus = A", "queue", "job.sub:2: the line 'require_gpus = A' is unused without"),
        ("", "queue\noutput = o", "job.sub:4: the line 'output = o' is unused, as no queue"),
        ("output = $(Proces).out", "queue 2", "job.sub:2: $(Proces) is not defined"),
        ("arguments = $(sample) $(smaple)", "queue sample in a", "job.sub:2: $(smaple) is not"),
        ("", "queue n in 1", "job.sub:3: the queue variable n is unused"),
    ],
)
def test_unused_lines_warn(check, lines, queue, warning):
    [told] = check(lines, strict=True, queue=queue).warnings
    assert told.startswith(warning)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("request_memory 2GB", "Write name = value"),
        ("request_memory = lots of it", "such as 512MB"),
        ("request_memory = 2GB # plenty", "a # in mid-line is data"),
        ("request_memroy = 2GB", "Did you mean request_memory?"),
        ("request_cpus = 2 +", "is not an amount"),
        ("+Project = my project", "double quotes"),
        ("+1st = 1", "cannot name an attribute"),
        ('arguments = a "b c"', "stray double quote"),
        ('arguments = "it\'s"', "never closed"),
        ("environment = DEBUG", "not NAME=value"),
        ("universe = standard", "no 'standard' universe"),
        ("initialdir = absent", "does not exist"),
        ("stream_output = yes", "true or false"),
        ("kill_sig = SIGNONE", "not a signal"),
        ("expire_unmatched = soon", "90s, 30m"),
        ("max_runtime = never", "90s, 30m"),
        ("allowed_job_duration = 2h", "Write 7200"),
        ("queue from table (a;b)", "table(sep=C)"),
        ("max_runtime = 0", "90s, 30m"),
        ("requirements = Requirements && A", "refers to itself"),
        ("transfer_input_files = data\nshould_transfer_files = NO", "needs file transfer"),
        ("queu", "Did you mean queue?"),
        ("queue many", "not a number of jobs"),
        ("queue 10000001", "10,000,000"),
        ("queue a from absent", "cannot read 'absent'"),
        ("queue a in (", "never ends"),
        ("JOB A a.sub", "DAG"),
        ("\x1b[2J", "'\\x1b[2J'"),
    ],
)
def test_errors_name_the_line_and_the_cause(check, line, words):
    with pytest.raises(SubmitError) as refusal:
        check(line, strict=False)
    assert (refusal.value.file, refusal.value.line) == ("job.sub", 2)
    assert words in str(refusal.value)


def test_a_misspelling_is_named_in_place_of_its_consequence():
    with pytest.raises(SubmitError, match=r"job.sub:1: .* Did you mean executable\?"):
        read("excutable = run\nqueue")


def test_a_file_that_queues_nothing_says_so(check):
    with pytest.raises(SubmitError, match="no queue statement"):
        check("", strict=False, queue="")
    with pytest.raises(SubmitError, match="queues no jobs"):
        check("", strict=True, queue="queue matching *.csv")
    assert check("", strict=False, queue="queue 0").clusters == []
