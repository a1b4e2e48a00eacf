"""Seeded random expressions, evaluated and printed by us and by HTCondor's own library."""

import random

import pytest

from glidepool.classad import ERROR, UNDEFINED, Ad, evaluate, parse, unparse

pytest.importorskip("htcondor2")  # Importing it gives classad2 the daemons' scoping and functions.
classad2 = pytest.importorskip("classad2")

MY = """[
    Small = 3; Half = 2.5; Name = "Alice"; Yes = true; Both = 1; Items = {1, 2, Small};
    Twice = Small * 2; Needs = TARGET.Big - Small; Loose = Big + Missing; Wanted = Level > 1;
    Inner = [Small = 8; Own = Small; Outer = Half; Far = TARGET.Big; Mine = MY.Small]
]"""
TARGET = """[
    Big = 4096; Both = 2; Arch = "X86_64"; No = false; Back = TARGET.Small + Both; Echo = Name;
    Cards = {[Level = 1; Kind = "a"], [Level = 2; Kind = "b"], [Level = Both + 1]}
]"""

words = str.split
INTEGERS = words("0 1 2 3 -1 -7 10 63 100 86399 1234567 Small Twice Needs Big Both Back Inner.Own")
REALS = words("0.0 0.5 -1.5 2.5 1e3 3.75 Half Inner.Outer")
STRINGS = [
    *words('"" "a" "A" "abc" "aBcabc" "12" "-3.5e1x" "true" "a@b@c" "1.2.10" "1.2.9" "1.02" "é"'),
    *['"a, b,,c"', '"1,2, 3"', '"4 -2.5"', '" b ; A"', '"a\\"b\\\\"', "Name", "Arch", "Echo"],
]
LISTS = ["{}", "Items", "{1, 2.5}", '{"a", "B"}', "{undefined, 4}", "{true, 2}", "{8, 64}"]
OTHERS = words("""
    true false undefined error Yes No Missing Loose MY.Both TARGET.Both MY.Big TARGET.Small
    Inner.Far Inner.Mine Inner.Name Inner.Big Inner["own"] Inner["Half"] Cards[1].Kind MY["Twice"]
    TARGET["Back"] Cards[2].Level Cards.Level[0] other.Big self.Small Items[2] Items[3]
""")
SCALARS = INTEGERS + REALS + STRINGS + OTHERS
OPERATORS = words("|| && || && | ^ & == != =?= =!= is isnt < <= > >= << >> >>> + - * / % ?:")

ARGUMENTS = {
    "a": SCALARS,
    "i": INTEGERS,
    "n": INTEGERS + REALS,
    "s": STRINGS,
    "l": LISTS,
    "q": INTEGERS + REALS + LISTS,
    "d": ['","', '";"', '" "', '", "', '"@."'],
    "p": ['"a"', '"^A"', '"(b)(x)?"', '"([0-9]+)\\\\.(.)"', '"c$"', '"x*"', '"("', '"a b #c"'],
    "o": ['""', '"i"', '"x"', '"g"', '"f"', '"ims"'],
    "t": ['"X"', '""', '"<\\\\0>"', '"\\\\1-"', '"\\\\2\\\\z"'],
    "c": ['"<"', '"=="', '">="', '"!="', '"is"', '"isnt"', '"=?="'],
    "w": ["\"a 'b c' d\"", "\"'it''s' ''\"", '"\'x"', '"A=1 B=2"', "\"B='x y' C=\"", '"A=1;B= 2"'],
    "v": ["1", "2", "3"],
    "f": ['"%Y-%m-%d %H:%M:%S"', '"%a %b %j"', '""'],
    "m": ['absTime("2020-02-29T12:34:56Z")', "absTime(86400, 3600)", "relTime(-93784)"],
    "e": ["Wanted", "MY.Wanted", "(Level)", 'Kind == "A"', "Level < TARGET.Small", "Big + Small"],
    "k": ["Cards", "TARGET.Cards", "{}"],
    "r": ["Twice", "Needs", "Loose", "Name", "Half", "Missing"],
    "x": ['"Small + 1"', '"TARGET.Back"', '"1 +"', '"Loose"'],
}
SIGNATURES = {
    "isUndefined isError isString isInteger isReal isBoolean isList isClassAd": "a l",
    "int real string bool floor ceiling ceil round size toUpper toLower interval": "a",
    "pow": "nn",
    "quantize": "nq",
    "ifThenElse": "aaa",
    "strcat": "a aa saa",
    "join": "l dl daa dsss",
    "substr": "si sii",
    "strcmp stricmp versioncmp versionLT versionLE versionEQ versionGE versionGT": "ss",
    "version_in_range": "sss",
    "member identicalMember": "al",
    "sum avg min max size": "l",
    "anyCompare allCompare": "cla",
    "split stringListSize stringListSum stringListAvg stringListMin stringListMax": "s sd",
    "splitUserName splitSlotName": "s",
    "stringListMember stringListIMember stringListsIntersect": "ss ssd",
    "stringListSubsetMatch stringListISubsetMatch": "ss ssd",
    "regexp": "ps pso",
    "regexpMember": "pl plo",
    "stringList_regexpMember": "ps psdo",
    "regexps replace replaceAll": "pst psto",
    "argsToList": "w wv",
    "listToArgs": "l lv",
    "envV1ToV2": "w",
    "mergeEnvironment": "w ww",
    "formatTime": "i if mf",
    "getYear getMonth getDayOfMonth getDayOfWeek getDayOfYear getDays getHours getMinutes": "m",
    "getSeconds splitTime string int isAbstime isReltime": "m",
    "countMatches evalInEachContext": "ek",
    "unparse unresolved": "r",
    "eval": "x",
    "userHome userMap": "ss",
}
CALLS = [
    (name, signature)
    for names, signatures in SIGNATURES.items()
    for name in names.split()
    for signature in signatures.split()
]


def random_operation(rng, depth=3):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(rng.choice([INTEGERS, INTEGERS, SCALARS]))
    a, b, c = (random_operation(rng, rng.randrange(depth)) for _ in range(3))
    first, second = rng.choices(OPERATORS, k=2)
    if "?:" in (first, second):
        b, c = f"({b})", f"({c})"
    return rng.choice(
        [
            f"{a} {first} {b}",
            f"({a} {first} {b})",
            f"{a} {first} {b} {second} {c}",
            f"({a} ? {b} : {c})",
            f"({rng.choice('-+!~')}{a})",
        ]
    )


def random_call(rng):
    name, signature = rng.choice(CALLS)
    kinds = [kind if rng.random() < 0.9 or kind in "er" else "a" for kind in signature]
    return f"{name}({', '.join(rng.choice(ARGUMENTS[kind]) for kind in kinds)})"


def comparable(value):
    """Either library's value in a form where 1, 1.0 and true differ and NaN equals itself."""
    if value is UNDEFINED or value is classad2.Value.Undefined:
        return "undefined"
    if value is ERROR or value is classad2.Value.Error:
        return "error"
    if isinstance(value, classad2.ExprTree):
        return comparable(value.eval())
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, Ad | classad2.ClassAd):
        return {name: comparable(value[name]) for name in value}
    return repr(value)


def htcondors_value(text):
    try:
        return comparable(
            classad2.ExprTree(text).eval(classad2.ClassAd(MY), classad2.ClassAd(TARGET))
        )
    except UnicodeDecodeError:  # Half of a character, which the bindings cannot hand over.
        return None


def disagreements(texts):
    # HTCondor takes a malformed pattern in regexpMember as one that matches nothing.
    texts = (text for text in texts if not text.startswith('regexpMember("("'))
    outcomes = ((t, comparable(evaluate(t, MY, TARGET)), htcondors_value(t)) for t in texts)
    return [(text, ours, theirs) for text, ours, theirs in outcomes if theirs not in (ours, None)]


def test_operators_and_scopes_agree():
    rng = random.Random(1)
    assert disagreements(random_operation(rng) for _ in range(1000)) == []


def test_runs_of_alternatives_agree():
    rng = random.Random(4)

    def run():
        subject, symbol = rng.choice(SCALARS), rng.choice(["==", "!=", "=?=", "=!="])
        literals = rng.choice([["0", "1", "2", "3", "4096"], ['"alice"', '"X86_64"', '"b"', '"É"']])
        return [f"{subject} {symbol} {literal}" for literal in rng.choices(literals, k=5)]

    assert disagreements(rng.choice([" || ", " && "]).join(run() + run()) for _ in range(500)) == []


def test_functions_agree():
    rng = random.Random(2)
    assert disagreements(random_call(rng) for _ in range(2000)) == []


def test_spacing_agrees():
    rng = random.Random(3)
    for _ in range(500):
        text = random_operation(rng)
        theirs = classad2.ClassAd(f"[x = {text}]").printOld().removeprefix("x = ").strip()
        assert unparse(parse(text), old_escapes=True) == theirs
