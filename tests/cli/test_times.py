"""The times that `site down` and `site up` take."""

import time
from argparse import ArgumentTypeError

import pytest

from glidepool.cli.times import future_moment, length_with_unit

EIGHT_UTC = 3792902400  # 2090-03-11T08:00Z


@pytest.fixture(autouse=True)
def central_europe(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "text",
    ["2090-03-11T09:00", "2090-03-11 9:00:00", "2090-03-11t08:00z", "2090-03-11T03:00-05:00"],
)
def test_a_time_is_local_unless_it_has_an_offset(text):
    assert future_moment(text) == (EIGHT_UTC, False)


@pytest.mark.parametrize(("text", "delay"), [("2h", 7200), ("+90m", 5400), ("now", 0)])
def test_a_delay_runs_from_now(text, delay):
    before = time.time()
    assert before <= future_moment(text).at - delay + 0.001 and future_moment(text).is_delay
    assert future_moment(text).at - delay <= time.time() + 0.001


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2090 08:00", "write YYYY-MM-DD HH:MM"),
        ("1400", "a delay such as 2h"),
        ("8:00pm", "is not a time"),
        ("2090-03-11", "needs a time of day"),
        ("2090-13-01 08:00", "month must be"),
        ("2020-03-11 08:00", "has passed"),
        ("2090-10-29 02:30", "comes twice or never"),
        ("2090-03-26 02:30", "comes twice or never"),
    ],
)
def test_what_could_mean_two_things_or_nothing_is_refused(text, cause):
    with pytest.raises(ArgumentTypeError, match=cause):
        future_moment(text)


def test_a_length_needs_its_unit():
    assert length_with_unit("1.5h") == length_with_unit("1h30m") == 5400
    assert length_with_unit("2d 1s") == 172801
    with pytest.raises(ArgumentTypeError, match="with a unit"):
        length_with_unit("2")
    with pytest.raises(ArgumentTypeError):
        length_with_unit("30m1h")
