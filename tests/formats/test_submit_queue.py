import subprocess
import sys

import pytest
from formats.submitting import ads, options, read

from glidepool.formats.submit import SubmitError, describe_jobs, read_submit_file


def shown(statement, cwd="/", text="$(a)|$(b)"):
    return [
        ad["JobDescription"]
        for ad in ads(read(f"executable = run\ndescription = {text}\n{statement}", cwd))
    ]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("queue", ["|"]),
        ("n = 2\nQueue $(n) + 1", ["|"] * 3),
        ("queue 2 a in p, q", ["p|", "p|", "q|", "q|"]),
        ("queue a in (\n p q\n # r\n s,t\n)", ["p|", "q|", "s|", "t|"]),
        ("queue a, b from (\n p, q r\n\n s\tt,u\n v\n)", ["p|q r", "s|t,u", "v|"]),
        ("queue a b from (\n p q\n r, s\n)", ["p|q", "r|s"]),
        ("queue a,b from (p q\x1fr)", ["p q|r"]),
        ("queue a from seq 2 |", ["1|", "2|"]),
        ("queue from table (\n b,a\n p q , r\n)", ["r|p q"]),
        ("queue a, b from table(csv, sep=;) (\n p,q;r\n)", ["p,q|r"]),
        ("a = before\nqueue a in p\nqueue", ["p|", "before|"]),
    ],
)
def test_queue_forms(statement, expected):
    assert shown(statement) == expected


def test_a_slice_keeps_each_items_index():
    counters = "$(Item) $(ItemIndex) $(Step) $(Process)"
    jobs = shown("queue 2 in [1::2] (p q r s)", text=counters)
    assert jobs == ["q 1 0 0", "q 1 1 1", "s 3 0 2", "s 3 1 3"]


def test_matching_is_lexical_and_marks_directories(tmp_path):
    for name in ("2.dat", "10.dat", ".hidden.dat"):
        (tmp_path / name).touch()
    (tmp_path / "1").mkdir()
    assert shown("queue matching [0-9]*", tmp_path, "$(Item)") == ["1/", "10.dat", "2.dat"]
    assert shown("queue matching files 2* *", tmp_path, "$(Item)") == ["2.dat", "10.dat"]
    assert shown("queue matching dirs *", tmp_path, "$(Item)") == ["1/"]


def test_blank_and_comment_lines_of_an_item_file_are_not_jobs(tmp_path):
    (tmp_path / "items").write_text("# name\np\n\nq\n,,\n")
    submission = read("executable = run\narguments = $(a)\nqueue a from items", tmp_path)
    assert [ad["Args"] for ad in ads(submission)] == ["p", "q"]
    assert submission.warnings == [
        "job.sub:3: skipped 1 line of 'items' starting with #; HTCondor would not."
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("p , q", "b is empty in 1 of 1 items, first in 'p , q'"),
        ("p;q;r", "table(csv, sep=;)"),
        ("Jean Luc,1,2", "its last value is '1,2'"),
    ],
)
def test_a_line_that_divides_oddly_draws_a_warning(line, words):
    text = f"executable = run\narguments = $(a) $(b) $(c)\nqueue a, b, c from ({line})"
    [warning] = read(text).warnings
    assert words in warning


def test_files_saved_on_windows_read_like_clean_ones(tmp_path):
    text = "executable = run\narguments = $(a) \\\n $(b)\nqueue a, b from items\n"
    (tmp_path / "job.sub").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "items").write_text("é, 1\nq, 2\n", encoding="utf-8-sig", newline="\r\n")
    for submission in (
        read_submit_file("job.sub", **options(tmp_path)),
        read((tmp_path / "job.sub").read_bytes().decode(), tmp_path),
    ):
        assert [ad["Args"] for ad in ads(submission)] == ["é 1", "q 2"]


@pytest.mark.parametrize(
    ("encoding", "message"), [("utf-16", "items:1: .*UTF-16"), ("latin-1", "items:3: .*not UTF-8")]
)
def test_other_encodings_are_named(tmp_path, encoding, message):
    (tmp_path / "items").write_text("# café\np\ncafé\n", encoding=encoding)
    with pytest.raises(SubmitError, match=message):
        shown("queue a from items", tmp_path)


def test_items_can_come_from_standard_input():
    program = (
        "from glidepool.formats.submit import read_submit\n"
        "print(read_submit('executable = run\\narguments = $(Item)\\nqueue from -', cwd='/', "
        "environ={}, new_cluster=int, strict=False, owner='', filesystem_domain='')"
        ".clusters[0]['fields'])"
    )
    output = subprocess.check_output([sys.executable, "-c", program], input="p\nq\n", text=True)
    assert output == "['p\\nq']\n"


def test_a_new_executable_starts_a_new_cluster():
    text = "arguments = $(JobId)\nexecutable = a\nqueue\nqueue 2\nexecutable = b\nqueue"
    assert [ad["Args"] for ad in ads(read(text))] == ["1.0", "1.1", "1.2", "2.0"]


def test_the_command_line_goes_before_the_file_and_appended_lines_after():
    text = "executable = run\nb = file\nc = file\narguments = $(a) $(b) $(c) $(Item)"
    given = {"macros": ["a=given", "b=given"], "append": ["c = appended"], "queue": "in p"}
    assert ads(read(text, **given))[0]["Args"] == "given file appended p"


def test_items_given_directly_are_data():
    items = [{"a": "x, y", "b": "$(a)"}, {"a": 'line\n"two"', "b": "$ENV(HOME)"}, {"a": "\\"}]
    commands = {"executable": "run", "description": "$(a)|$(b)|$Fn(b)"}
    submission = describe_jobs(commands, items=items, **options("/"))
    assert [ad["JobDescription"] for ad in ads(submission)] == [
        "x, y|$(a)|$(a)",
        'line\n"two"|$ENV(HOME)|$ENV(HOME)',
        "\\||",
    ]
