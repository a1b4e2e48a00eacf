"""Reading and printing expressions, values and ads."""

import copy
import json
import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glidepool.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    Ad,
    Expr,
    ParseError,
    RelTime,
    evaluate,
    format_ad,
    from_json,
    parse,
    parse_ad,
    parse_ads,
    parse_value,
    parse_values,
    quote,
    to_json,
    unknown_functions,
    unparse,
)

SCALARS = st.one_of(
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.text(),
    st.sampled_from([UNDEFINED, ERROR, AbsTime(86400, -3600), RelTime(-90.5)]),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text(min_size=1), inner, max_size=3).map(Ad)
    ),
    max_leaves=6,
)
FRAGMENTS = [*"\"'\\()[]{},;.?:=!-+ 019aeé\n", "is", "MY", "&&", "/*", "//", "f("]


@given(VALUES)
def test_any_value_prints_on_one_line_and_reads_back(value):
    text = unparse(value)
    assert len(text.splitlines()) == 1
    assert evaluate(text) == value


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join), st.booleans())
def test_any_text_is_refused_clearly_or_reads_back(text, old_escapes):
    try:
        expr = parse(text, old_escapes)
    except ParseError as error:
        assert 0 <= error.position <= len(text)
    else:
        assert parse(str(expr)) == expr


def test_bytes_that_are_not_utf8_survive():
    name = b"caf\xe9".decode(errors="surrogateescape")
    assert quote(name) == r'"caf\351"'
    assert parse_value(quote(name)) == name


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("(a>1)&&!b", "(a > 1) &&  !b"),
        ("!a", "!a"),
        ("x is undefined", "x =?= undefined"),
        ("ifThenElse( TRUE , 1.50 , -2 )", "ifThenElse(true,1.5,-2)"),
        ("{1,'a b'}[ 0 ]", "{ 1,'a b' }[0]"),
        ("[a=1;b=target.X]", "[ a = 1; b = target.X ]"),
        ("a ?: 1 // why\n", "a ?: 1"),
    ],
)
def test_canonical_text(text, printed):
    assert str(parse(text)) == printed
    assert {parse(text): 1}[parse(printed)] == 1


@pytest.mark.parametrize(
    ("text", "position", "advice"),
    [
        ('OpSys = "LINUX"', 6, "write == to compare"),
        ("OpSys == \u201cLINUX\u201d", 9, "curly quote"),
        ("(a > 1 && (b < 2)", 0, "'(' is never closed"),
        ("f({1, 2)", 2, "'{' is never closed"),
        ("a > 1)", 5, "closes no bracket"),
        ('a == "x', 5, 'no closing "'),
        ("a AND b", 2, "write &&"),
        ("a => 1", 2, "write >="),
        ("a <> 1", 3, "write !="),
        ("Memory > 2GB", 9, "no units"),
        ("Memory > 2 GB", 11, "no units"),
        ("007", 0, "leading zero"),
        ("a > 1 # why", 6, "comment"),
        ("a\u00a0> 1", 1, "U+00A0"),
        ("a &&", 4, "expected a value after '&&'"),
        ("a &&\n b c", 8, "line 2: expected an operator"),
        ("  ", 2, "empty"),
    ],
)
def test_mistakes_are_named(text, position, advice):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert advice in str(caught.value)
    assert caught.value.position == position


def test_the_two_syntaxes_differ_in_backslashes():
    assert parse_ad(r'[a = "x\ty"]')["a"] == "x\ty"
    assert parse_ad(r'a = "x\ty"')["a"] == r"x\ty"
    assert parse_ad(r'a = "say \"hi\""')["a"] == 'say "hi"'
    assert parse_ad(r'a = "C:\dir\"')["a"] == "C:\\dir\\"
    typed = parse(r'regexp("\d", x)', old_escapes=True)
    assert str(typed) == r'regexp("\\d",x)'
    assert unparse(typed, old_escapes=True) == r'regexp("\d",x)'


@given(st.text('\\"a \t'))
def test_a_string_survives_the_long_form(text):
    assert parse_ad(format_ad(Ad({"S": text, "N": 1})))["s"] == text


def test_a_listing_saved_on_windows_reads_like_a_clean_one():
    clean = '# slots\nName = "a"\nCpus = 2 * 2\n\n\nName = "b"\n'
    ads = [Ad({"Name": "a", "Cpus": parse("2 * 2")}), Ad({"Name": "b"})]
    assert parse_ads(clean) == ads
    assert parse_ads("\ufeff" + clean.replace("\n", "\r\n")) == ads
    assert parse_ads('[Name = "a"; Cpus = 2*2]\n[Name = "b"]') == ads
    assert parse_ads("\n") == []


def test_a_bad_line_of_an_ad_is_located():
    text = "A = 1\nB = x = 2\n"
    with pytest.raises(ParseError, match=r"line 2: B: .*write ==") as caught:
        parse_ad(text)
    assert text[caught.value.position :] == "= 2\n"
    with pytest.raises(ParseError, match="line 1: expected Name = value"):
        parse_ad("just words")


def read_slowly(text):
    return None if not text else expr.label if (expr := parse(text)).kind == "literal" else expr


def attempt(read, texts):
    try:
        return repr(read(texts))
    except ParseError:
        return "refused"


@given(
    st.lists(st.text('"a\n', max_size=2).map('"{}"'.format), max_size=4)
    | st.lists(st.text("019,", max_size=3) | st.just("9" * 19), max_size=4)
    | st.lists(st.text('"\\019-.a\u0663', max_size=4), max_size=3)
)
def test_the_quick_readers_agree_with_the_parser(texts):
    assert attempt(parse_values, texts) == attempt(lambda ts: list(map(read_slowly, ts)), texts)


def test_an_ad_ignores_case_and_keeps_spelling_and_order():
    ad = Ad({"Cpus": 1, "Memory": parse("cpus * 2")})
    ad["CPUS"] = 4
    assert list(ad) == ["Cpus", "Memory"]
    assert ad.evaluate("MEMORY") == 8
    assert ad.get("nothing") is None
    del ad["cpus"]
    assert format_ad(ad) == "Memory = cpus * 2\n"


def test_values_can_be_copied_and_pickled():
    ad = Ad({"A": UNDEFINED, "B": parse("a ?: 2")})
    assert ad.evaluate("b") == 2
    assert pickle.loads(pickle.dumps(ad)) == copy.deepcopy(ad) == ad


def test_json_is_as_htcondor_writes_it():
    ad = parse_ad('[N = 1; U = undefined; E = error; X = N + 1; L = {1, N}; A = [S = "x"]]')
    data = json.loads(json.dumps(to_json(ad)))
    assert data == {
        "N": 1,
        "U": None,
        "E": "/Expr(error)/",
        "X": "/Expr(N + 1)/",
        "L": [1, "/Expr(N)/"],
        "A": {"S": "x"},
    }
    assert format_ad(from_json(data)) == format_ad(ad)
    assert to_json(float("inf")) == '/Expr(real("INF"))/'


def test_an_expression_can_be_taken_apart():
    expr = parse("((TARGET.Memory >= Need) && (MY.A || b)) && f(time() - QDate > 5) is true")
    memory, either, call = expr.conjuncts()
    left, symbol, right = memory.comparison()
    assert (left.reference(), symbol, right.reference()) == (
        ("target", "Memory"),
        ">=",
        ("", "Need"),
    )
    assert either.disjuncts() == [parse("MY.A"), parse("b")]
    assert either.comparison() is either.reference() is None
    assert [symbol for _, symbol, _ in expr.comparisons()] == [">=", "=?=", ">"]
    assert expr.references == {
        ("target", "memory"),
        ("", "need"),
        ("my", "a"),
        ("", "b"),
        ("", "qdate"),
    }
    assert call.functions == {"f", "time"}
    assert unknown_functions(expr) == ["f"]
    assert isinstance(call, Expr)


@pytest.mark.parametrize(
    "text", ["time()", "CurrentTime", "random(3)", 'eval("a")', "TARGET[x]", "formatTime()"]
)
def test_volatile_expressions_say_so(text):
    assert parse(f"1 + {text}").volatile
    assert not parse("formatTime(QDate) + TARGET.x").volatile


def test_the_list_of_function_names_matches_the_library():
    from glidepool.classad.library import FUNCTIONS
    from glidepool.classad.names import FUNCTION_NAMES

    compiled_inline = {"ifthenelse", "isundefined", "time"}
    assert FUNCTIONS.keys() | compiled_inline == FUNCTION_NAMES


def test_parsing_and_printing_load_neither_compiler_nor_library():
    script = """
import sys
from glidepool.classad import parse, unknown_functions, unparse
expr = parse('regexp("a", x) && y > 1')
unparse(expr), unknown_functions(expr), expr.references, parse("1").evaluate()
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"glidepool.classad.compiler", "glidepool.classad.library", "re2", "dataclasses"}
    assert "glidepool.classad.parser" in loaded
    assert heavy.isdisjoint(loaded)
