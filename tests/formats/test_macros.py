import pytest

from glidepool.formats.macros import Invalid, Lines, Macros, Reader


def load(text, cwd="/work"):
    macros, warnings = Macros(str(cwd), {"HOME": "/home/ada", "PATH": "/usr/bin:/bin"}), []
    reader = Reader(macros, lambda where, text: warnings.append(f"{where}: {text}"))
    others = [statement.text for statement in reader.read(Lines(text, "file"))]
    return macros, warnings, others


def value(text, cwd="/work"):
    return load(text, cwd)[0].expand("$(x)")


DEFINITIONS = """
    path = /a/b/c.tar.gz
    sum = 3 * 4
    words = hello world
    list = p, q ,r
    text = "str"
    n = 2
    file_2 = second
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(WORDS)|$(missing)|$(missing:a b)|$(n:9)|$(missing:$(n))", "hello world||a b|2|2"),
        ("$(file_$(n))", "second"),
        ("$(DOLLAR)(n) $$(Memory) $$([$(n)]) $HOME ${n}", "$(n) $$(Memory) $$([2]) $HOME ${n}"),
        ("$(missing:a-b) $(a b)", "$(missing:a-b) $(a b)"),
        ("$ENV(HOME) $ENV(NONE) $ENV(NONE:other)", "/home/ada UNDEFINED other"),
        ("$INT(sum) $INT(sum,%04d) $INT(sum,%x) $INT(7/2.0)", "12 0012 c 3"),
        ("$REAL(sum) $REAL(1/8.0,%.2f) $REAL(sum,%g)", "12 0.12 12.0"),
        ("$STRING(text) $STRING(words) [$STRING(text,%5s)]", "str hello world [  str]"),
        ("$EVAL(sum) $EVAL(text) $EVAL(1 > 0)", "12 str true"),
        (
            "$SUBSTR(words,6) $SUBSTR(words,-3) $SUBSTR(words,1,n) $SUBSTR(words,0,-6)",
            "world rld el hello",
        ),
        ("$CHOICE(1,a,b,c) $CHOICE(n,list)", "b r"),
        ("$RANDOM_CHOICE(only) $RANDOM_INTEGER(5,6,2)", "only 5"),
        ("$Fp(path) $Fpb(path) $Fd(path) $Fdb(path) $Fdd(path)", "/a/b/ /a/b b/ b a/b/"),
        ("$Fn(path) $Fx(path) $Fxb(path) $Fnx(path) $Fn(.rc)", "c.tar .gz gz c.tar.gz .rc"),
        ("$Fqn(path) $Fqa(words) $F(text) $Ff(./f)", "\"c.tar\" 'hello world' str /work/f"),
        ("$BASENAME(path) $BASENAME(path,.tar.gz) $DIRNAME(path)", "c.tar.gz c /a/b/"),
    ],
)
def test_expansion(text, expected):
    assert value(f"{DEFINITIONS}x = {text}") == expected


def test_expansion_is_lazy_but_a_macro_extends_its_earlier_self():
    assert value("x = $(x:0) $(y)\ny = early\nx = $(X) 2\ny = late") == "0 late 2"


def test_continuations_blocks_and_comments():
    assert value("x = a \\\n  # b \\\n  c # d\n") == "a c # d"
    assert value("# no continuation \\\nx = 1") == "1"
    assert value("x @=end\n  one\n  # note\n  two\n@end\n") == "one\ntwo"


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("true", True),
        ("No", False),
        ("0.0", False),
        ("$(n)", True),
        ("$(missing)", False),
        ("! $(missing)", True),
        ("defined n", True),
        ("defined missing", False),
        ("defined $(missing)", False),
        ("version >= 8.9.7", True),
        ("version < 9.0", False),
        ("version != 8.1", True),
        ("$INT(sum)", True),
    ],
)
def test_conditions(condition, holds):
    assert value(f"{DEFINITIONS}if {condition}\nx = True\nelse\nx = False\nendif") == str(holds)


def test_only_one_branch_is_read():
    text = "if 0\n if nonsense here\n error : no\n endif\nelif 1\n x = 2\nelif 1\n x = 3\nendif"
    assert value(text) == "2"


def test_includes(tmp_path):
    (tmp_path / "common").write_text("a = file\n")
    text = """
        name = common
        include : $(name)
        include ifexist : absent
        include command : echo b = command
        include : echo c = pipe |
        include command into kept : echo d = %s
        x = $(a) $(b) $(c) $(d)
    """
    assert value(text % "first", tmp_path) == "file command pipe first"
    assert value(text % "second", tmp_path) == "file command pipe first"


def test_warnings_and_other_statements_reach_the_caller():
    _, warnings, others = load("n = 2\nwarning : only $(n)\nuse role : x\nqueue a in (b=c)")
    assert warnings == ["file:2: only 2"]
    assert others == ["use role : x", "queue a in (b=c)"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("error : set n first", "set n first"),
        ("if true", "no endif"),
        ("else", "has no if"),
        ("if 1\nelse\nelif 1\nendif", "after an else"),
        ("if 1 == 1\nendif", "not a condition"),
        ("x @=end\nmore", "never ends"),
        ("my-name = 1", "not a valid name"),
        ("include : absent", "cannot read 'absent'"),
        ("include : self", "includes nest"),
        ("include command : false", "failed with status 1"),
        ("x = $(y)\ny = $(x)", "circle"),
        ("x = $INT(word)", "not an integer"),
        ("x = $INT(1,%s)", "not a format"),
        ("x = $CHOICE(5,a,b)", "no entry 5"),
        ("x = 0123456789\n" + "x = $(x)$(x)\n" * 40, "more than 16 MiB"),
        ("x = $(m0)\n" + "".join(f"m{n} = $(m{n + 1})$(m{n + 1})\n" for n in range(50)), "100,000"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(tmp_path, text, cause):
    (tmp_path / "self").write_text("include : self\n")
    with pytest.raises(Invalid) as refusal:
        value(text, tmp_path)
    assert cause in refusal.value.cause
