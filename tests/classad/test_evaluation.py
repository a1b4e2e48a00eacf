"""Evaluation: scopes, the clock, columns, and the limits that keep it safe."""

import enum

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glidepool.classad import (
    ERROR,
    UNDEFINED,
    ParseError,
    evaluate,
    is_true,
    lookup,
    parse,
    select,
)


def test_ads_may_be_text_or_plain_mappings():
    text = "TARGET.Memory >= RequestMemory"
    assert evaluate(text, my="[RequestMemory = 2]", target="[Memory = 4]") is True
    assert evaluate(text, my="RequestMemory = 8", target={"MEMORY": 4}) is False
    assert evaluate(text, my={"RequestMemory": None}, target={"Memory": 4}) is UNDEFINED
    assert evaluate("Gpu.Ids[1]", {"Gpu": {"Ids": (3, 4)}}) == 4
    assert evaluate("Status + 1", {"Status": enum.IntEnum("Status", "IDLE").IDLE}) == 2
    with pytest.raises(TypeError, match="cannot hold a value of type set"):
        evaluate("a", {"a": {1}})


def test_members_come_back_evaluated():
    assert evaluate("{n + 1, [A = n; B = {A * 2}]}", "[n = 2]") == [3, {"a": 2, "b": [4]}]


def test_each_side_evaluates_its_own_attributes():
    job = {"x": 1, "mine": parse("x")}
    slot = {"x": 2, "theirs": parse("x * 10 + TARGET.x")}
    assert parse("{mine, theirs, MY.theirs}").evaluate(job, slot) == [1, 21, UNDEFINED]
    assert lookup(slot, "theirs", job) == 21
    assert lookup(slot, "absent") is UNDEFINED


def test_a_scope_needs_nothing_but_get():
    class Lengths:
        def get(self, key, /):
            return None if key == "my" else len(key)

    assert parse('abc + MY["de"] + [x = four].x').evaluate(Lengths()) == 9


def test_the_caller_sets_the_clock():
    ad = {"age": parse("time() - 40")}
    expr = parse('{age, CurrentTime, formatTime(), eval("time()"), int(absTime())}')
    assert expr.evaluate(ad, now=100.7) == [60, 100, "Thu Jan  1 00:01:40 1970", 100, 100]
    assert parse("CurrentTime").evaluate({"currenttime": 5}, now=100) == 5


@pytest.mark.parametrize(
    "slot",
    [
        "[Cards = {A, B}; A = [Capability = 7.5]; B = [Capability = 9.0]; Spare = 0]",
        {"Cards": [{"Capability": 7.5}, {"Capability": 9.0}], "Spare": 0},
    ],
)
@pytest.mark.parametrize("cards", ["Cards", "TARGET.Cards"])
def test_a_job_counts_the_gpus_that_suit_it(slot, cards):
    job = "[Least = 8; RequireGPUs = Capability - Spare >= Least]"
    assert evaluate(f"countMatches(MY.RequireGPUs, {cards})", job, slot) == 1


def test_a_random_attribute_is_drawn_at_each_use():
    assert evaluate("r == r", "[r = random()]") is False


def test_truth_for_policy():
    values = [True, 2, 0.5, False, 0, "true", [1], UNDEFINED, ERROR]
    assert list(filter(is_true, values)) == [True, 2, 0.5]


def test_case_is_ignored_only_in_ascii_letters():
    assert evaluate('a == "k"', {"a": "K"}) is True
    assert evaluate('a == "k"', {"a": "\N{KELVIN SIGN}"}) is False


def test_text_that_looks_like_python_stays_text():
    text = "'); raise SystemExit #{0}"
    assert evaluate(f"strcat('k0)', \"{text}\")", {"k0)": "x"}) == "x" + text


def test_expressions_of_one_shape_share_their_code():
    first, second = parse('Memory > 1 && Arch == "a"'), parse('Disk > 99 && OpSys == "b"')
    assert first.compiled().__code__ is second.compiled().__code__


def test_patterns_run_in_linear_time_and_unsupported_ones_give_error(capfd):
    assert evaluate('regexp("(a+)+$", s)', {"s": "a" * 5000 + "b"}) is False
    assert evaluate('regexp("(?!a)b", "b")') is ERROR
    assert capfd.readouterr().err == ""


CELLS = st.sampled_from([None, 0, 7, -3, 7.0, True, "x", UNDEFINED, parse("b + 1"), parse("a")])
CONSTRAINTS = [
    "a % 2 == 1",
    "a == 7 && shared == 1",
    'a == "X" || b',
    "a is undefined",
    "derived > 6",
    "fixed == 2 && TARGET.a is undefined",
    "!isError(circular) || a",
    'MY["a"] < time()',
    "a == 0 || a == 1 || a == 2 || a == 7",
    "true",
]


@given(st.sampled_from(CONSTRAINTS), st.lists(st.tuples(CELLS, CELLS), max_size=6))
def test_select_agrees_with_evaluating_each_row(text, rows):
    scope = {"shared": 1, "b": parse("shared * 6"), "derived": parse("a + shared")}
    scope |= {"fixed": parse("shared + 1"), "circular": parse("circular")}
    columns = {"a": [a for a, _ in rows], "b": [b for _, b in rows]}
    ads = [scope | {k: v for k, v in (("a", a), ("b", b)) if v is not None} for a, b in rows]
    expr = parse(text)
    expected = [number for number, ad in enumerate(ads) if is_true(expr.evaluate(ad, now=5))]
    assert select(expr, scope, columns, len(rows), 5) == expected


def test_chains_of_thousands_of_terms_work():
    hosts = " || ".join(f'Machine == "node{n}"' for n in range(5000))
    assert evaluate(hosts, {"Machine": "NODE4999"}) is True
    assert evaluate(hosts) is UNDEFINED
    pairs = parse(" || ".join(f"(C == 1 && P == {n})" for n in range(0, 4000, 2)))
    assert select(pairs, {"c": 1}, {"p": [1, 2, 3998]}, 3, 0) == [1, 2]
    assert evaluate(" + ".join(["n"] * 5000), {"n": 2}) == 10000
    assert evaluate(f"sum({{{', '.join(['n'] * 5000)}}})", {"n": 2}) == 10000


@pytest.mark.parametrize(
    "shape",
    ["ifThenElse(n == 0, 0, {})", "n == 0 ? 0 : {}", "(n * {})", "(n && {}) + 0", "{{{}}}[0]"],
)
def test_deep_nesting_works_up_to_the_limit(shape):
    text = "n"
    for _ in range(60):
        text = shape.format(text)
    assert evaluate(text, {"n": 1}) == 1


@pytest.mark.parametrize(
    "text",
    [
        "(" * 5000 + "1" + ")" * 5000,
        "!" * 5000 + "a",
        "a" + ".b" * 5000,
        "[a=" * 5000,
        "a ?: " * 5000 + "a",
        "1+" * 150_000 + "1",
        " " * 1_000_001,
    ],
    ids=lambda text: text[:6],
)
def test_input_past_a_limit_is_refused(text):
    with pytest.raises(ParseError, match="limit"):
        parse(text)


@pytest.mark.parametrize(
    "ad", ["[a = a]", "[a = b + b; b = a + a]", '[a = eval(s); s = "eval(s)"]', "[a = [b = self]]"]
)
def test_circular_references_give_error(ad):
    assert evaluate("a", ad) is ERROR


def doubling(step, last, levels=60):
    lines = [f"a{n} = " + step.replace("@", f"a{n + 1}") for n in range(levels)]
    return "\n".join([*lines, f"a{levels} = {last}"])


def test_an_attribute_used_many_times_is_worked_out_once():
    assert evaluate("a0", doubling("@ + @", "1")) == 2**60


@pytest.mark.parametrize(
    ("step", "last"),
    [
        ("strcat(@, @)", '"x"'),
        ("{@, @}", "1"),
        ("[x = @; y = @]", "1"),
        ("@ + @", "random()"),
        ("join(@, split(@))", '"a b c"'),
        ('replaceAll(".", @, @)', '"abc"'),
    ],
)
def test_exponential_growth_gives_error(step, last):
    assert evaluate("a0", doubling(step, last)) is ERROR


def test_references_may_nest_up_to_the_limit():
    assert evaluate("a0", doubling("@ + 1", "0", levels=200)) == 200
    assert evaluate("a0", doubling("@ + 1", "0", levels=201)) is ERROR
