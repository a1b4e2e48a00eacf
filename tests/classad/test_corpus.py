"""Real and generated expressions, with the values that HTCondor gave."""

import json
import math

import pytest

from glidepool.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    Ad,
    ParseError,
    RelTime,
    evaluate,
    format_ad,
    parse,
    parse_ad,
    parse_ads,
)


def described(value):
    """A value in the corpus's notation."""
    if value is UNDEFINED or value is ERROR:
        kind, value = repr(value).lower(), None
    elif isinstance(value, list):
        kind, value = "list", [described(item) for item in value]
    elif isinstance(value, Ad):
        kind, value = "classad", {name: described(item) for name, item in value.items()}
    elif isinstance(value, AbsTime | RelTime):
        kind, value = type(value).__name__.lower(), value.seconds
    else:
        kind = {bool: "boolean", int: "integer", float: "real", str: "string"}[type(value)]
        if kind == "real" and not math.isfinite(value):
            value = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}[str(value)]
    return {"type": kind, "value": value}


def outcome(case):
    try:
        return described(evaluate(case["expr"], case.get("my"), case.get("target")))
    except ParseError:
        return {"type": "parse_error", "value": None}


def expected(case):
    return {"type": case["type"].replace("eval_failure", "error"), "value": case["value"]}


@pytest.fixture
def cases(corpus):
    return [json.loads(line) for line in (corpus / "classad/cases.jsonl").read_text().splitlines()]


def test_every_case_gives_htcondors_value(cases):
    wrong = [case["expr"] for case in cases if outcome(case) != expected(case)]
    # Both are marked as quirks: HTCondor refuses them as it parses, and here they give ERROR.
    assert wrong == ['absTime("junk")', 'relTime("junk")']


def test_every_case_reads_back_from_its_canonical_text(cases):
    for case in cases:
        if case["type"] != "parse_error":
            text = str(parse(case["expr"]))
            assert str(parse(text)) == text
            assert outcome(case | {"expr": text}) == outcome(case)


def test_real_listings_survive_printing(corpus):
    for path in sorted((corpus / "ads").iterdir()):
        ads = parse_ads(path.read_text())
        assert ads, path
        for ad in ads:
            assert parse_ad(format_ad(ad)) == ad
