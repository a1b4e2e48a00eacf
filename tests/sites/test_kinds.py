import re
from pathlib import Path

import pytest

from glidepool.sites.adapter import Adapter
from glidepool.sites.kinds import adapter_type, known_kinds

MANUAL = Path(__file__).parents[2] / "docs" / "adapters.md"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The manual's example, installed, with some entry points that are wrong."""
    manual = MANUAL.read_text()
    (tmp_path / "glidepool_ours.py").write_text(re.search(r"(?s)```python\n(.*?)```", manual)[1])
    info = tmp_path / "glidepool_ours-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: glidepool-ours\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[glidepool.sites]\nours = glidepool_ours:Ours\nslurm = glidepool_ours:Ours\n"
        "absent = no_such_module:Adapter\nwrong = glidepool_ours:OurSettings\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("kind", ["arc", "gridengine", "htcondor", "kubernetes", "local", "slurm"])
def test_built_in(kind):
    assert kind in known_kinds() and issubclass(adapter_type(kind), Adapter)


@pytest.mark.parametrize("kind", ["slrum", "runner", "", "../x"])
def test_unknown(kind):
    assert adapter_type(kind) is None


def test_a_package_adds_a_kind_but_replaces_none(package, stand_ins):
    assert "ours" in known_kinds()
    assert adapter_type("slurm").__name__ == "Slurm"
    stand_ins.prints("ourstat", "4 gp-1 R\n5 other Q\n")
    assert stand_ins.call(adapter_type("ours"), "survey", {})[1][:2] == ("4", "running")


@pytest.mark.parametrize(("kind", "words"), [("absent", "no_such_module"), ("wrong", "subclass")])
def test_a_broken_package_is_named(package, kind, words):
    with pytest.raises(ValueError, match=words):
        adapter_type(kind)
