"""`glidepool site import`: from a glideinWMS factory's XML to settings that the pool accepts."""

import re
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from glidepool.cli.main import main
from glidepool.formats.poolfile import read_settings
from glidepool.sites.kinds import settings_type

SAMPLE = Path(__file__).parents[1] / "formats" / "factory.xml"
CE = 'gatekeeper="ce.example ce.example:9619"'


class Imported:
    def __init__(self, output, path):
        path.write_text(output.out)
        self.sites = read_settings(str(path), settings_type).sites
        self.comments = " ".join(re.findall(r"(?m)^# +(.*)", output.out))
        self.text, self.summary = output


@pytest.fixture
def run(tmp_path, capsys):
    """Each argument is an option, a file, or XML to put in a file."""

    def run(*arguments, status=0):
        words = list(map(str, arguments))
        for number, word in enumerate(words):
            if word.startswith("<"):
                words[number] = str(tmp_path / f"{number}.xml")
                Path(words[number]).write_text(word)
        assert main(["site", "import", *words]) == status
        return Imported(capsys.readouterr(), tmp_path / "pool.toml")

    return run


def entry(fields=CE, attrs=(), submit=(), name="a"):
    inner = [f"<attr name={quoteattr(n)} type='{t}' value={quoteattr(v)}/>" for n, t, v in attrs]
    asked = [f"<submit_attr name={quoteattr(n)} value={quoteattr(v)}/>" for n, v in submit]
    config = f"<config><submit><submit_attrs>{''.join(asked)}</submit_attrs></submit></config>"
    return f"<entry name={quoteattr(name)} {fields}>{config}<attrs>{''.join(inner)}</attrs></entry>"


def test_an_htcondor_ce_keeps_its_address_size_limits_and_attrs(run):
    site = run(SAMPLE).sites["North_ce1"]
    assert (site.schedd, site.collector) == ("ce1.north.example", "ce1.north.example:9619")
    assert (site.cpus, site.memory, site.gpus, site.walltime) == (8, 16384, 2, 171000)
    assert (site.max_pilots, site.max_queued, site.work_dir) == (200, 40, "$OSG_WN_TMP")
    assert (site.partition, site.submit_options) == ("long", ("+WantScratch = True",))
    assert site.token_file.endswith("credentials/North_ce1.token")
    assert site.attrs == {
        "GLIDEIN_Entry_Name": "North_ce1",
        "GLIDEIN_Gatekeeper": "ce1.north.example ce1.north.example:9619",
        "GLIDEIN_GridType": "condor",
        "GLIDEIN_Site": "North",
        "GLIDEIN_Country": "NZ",
        "HasTapes": True,
        "Racks": 12,
    }


def test_arc_gives_memory_by_the_core_and_a_renamed_site_still_matches_by_its_old_name(run):
    site = run(SAMPLE).sites["South_arc"]
    assert (site.kind, site.url, site.partition) == (
        "arc",
        "https://arc.south.example:8443",
        "grid",
    )
    assert (site.cpus, site.memory, site.walltime) == (4, 10000, 86400)
    assert site.runtime_environments == ("ENV/GLITE", "ENV/PROXY")
    assert site.proxy and site.attrs["GLIDEIN_Site"] == "South arc"


def test_a_batch_entry_is_reached_over_ssh(run):
    site = run(SAMPLE).sites["Campus"]
    assert (site.kind, site.ssh) == ("slurm", "lab@login.campus.example")
    assert (site.ssh_options, site.cpus, site.idle_exit) == (("-p", "2222"), 40, 600)


@pytest.mark.parametrize(("system", "kind"), [("sge", "gridengine"), ("condor", "htcondor")])
def test_the_other_batch_systems(run, system, kind):
    fields = f'gridtype="batch {system}" gatekeeper="me@login.example"'
    site = run(entry(fields, submit=[("batch_queue", "short")])).sites["a"]
    assert (site.kind, site.ssh, site.partition) == (kind, "me@login.example", "short")


def test_an_rsl_is_taken_apart(run):
    rsl = "(queue=main)(count=8)(memory=2048)(runtimeenvironment=ENV/GLITE)(architecture=x86_64)"
    result = run(entry(f'gridtype="nordugrid" gatekeeper="arc.example:2811" rsl="{rsl}"'))
    site = result.sites["a"]
    assert (site.url, site.partition, site.memory) == ("https://arc.example", "main", 16384)
    assert site.submit_options == ("(architecture=x86_64)",)
    assert site.runtime_environments == ("ENV/GLITE",) and "GridFTP" in result.comments


def test_whatever_is_left_behind_is_listed_and_counted(run):
    result = run(SAMPLE)
    for loss in (
        *("GLIDEIN_Retire_Time = 108000", "USE_CCB = True", "/etc/lab/check_tapes.sh"),
        *("$ENV(FACTORY_NAME)", "$GLIDEIN_Site", "GLIDEIN_CPUS is auto", "Ask Zoë first"),
        *("Left out Retired: it is disabled", "Left out Cloud: there is no adapter"),
    ):
        assert loss in result.comments
    for line in ("Imported 3 sites", "3 for which you must supply a credential", "1 disabled"):
        assert line in result.summary


def test_settings_that_nobody_foresaw_are_listed_too(run):
    xml = f'<entry name="a" {CE} colour="red"><config><throttle rate="3"/></config></entry>'
    assert "colour = red, throttle.rate = 3" in run(xml).comments


def test_a_setting_that_the_pool_would_refuse_costs_only_itself(run):
    attrs = [("Load", "expr", "LoadAvg * 2"), ("GLIDEIN_CPUS", "int", "many")]
    result = run(entry(attrs=attrs, submit=[("universe", "local"), ("priority", "5")]))
    assert result.sites["a"].submit_options == ("priority = 5",)
    for loss in ("universe = local", "Load = LoadAvg * 2", "GLIDEIN_CPUS is 'many'"):
        assert loss in result.comments


def test_a_request_that_disagrees_with_the_pilots_size_is_pointed_out(run):
    result = run(entry(attrs=[("GLIDEIN_CPUS", "int", "16")], submit=[("+xcount", "8")]))
    assert result.sites["a"].cpus == 16
    assert "asked the site for 8 cores, and used 16" in result.comments


def test_start_expressions_are_joined(run):
    attrs = [("GLIDEIN_Start", "expr", "A || B"), ("GLIDEIN_Entry_Start", "expr", "C > 1")]
    assert run(entry(attrs=attrs)).sites["a"].start == "(A || B) && (C > 1)"


def test_entries_can_be_chosen_and_disabled_ones_come_with_no_pilots(run):
    sites = run(SAMPLE, "--entry", "Re*", "--entry", "Campus", "--disabled").sites
    assert {name: site.max_pilots for name, site in sites.items()} == {"Campus": 5000, "Retired": 0}
    assert "No entry matches 'x*'" in run(SAMPLE, "--entry", "x*", status=1).summary
    assert "1 disabled" in run(SAMPLE, "--entry", "Retired", status=1).summary


def test_a_later_file_overrides_only_what_it_mentions(run):
    override = entry("", [("GLIDEIN_Max_Walltime", "int", "3600")], name="North_ce1")
    site = run(SAMPLE, f"<glidein><entries>{override}</entries></glidein>").sites["North_ce1"]
    assert (site.walltime, site.cpus, site.schedd) == (3600, 8, "ce1.north.example")


def test_the_entries_of_a_set_share_its_settings(run):
    shared = '<attrs><attr name="GLIDEIN_CPUS" value="4"/></attrs>'
    members = f"<entries>{entry(name='a/1')}{entry(name='a_1')}</entries>"
    result = run(f'<entry_set alias="both">{shared}{members}</entry_set>')
    assert {name: site.cpus for name, site in result.sites.items()} == {"a_1": 4, "a_1-2": 4}
    run(f'<entry_set alias="both" enabled="False">{members}</entry_set>', status=1)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("<frontend/>", "configures a frontend"),
        ("<html/>", "it starts with <html>"),
        (
            "<glidein>\n<entry name=a>",
            "not well-formed XML: not well-formed (invalid token): line 2",
        ),
        ("<glidein/>", "There is no <entry>"),
        ("<glidein><entry/></glidein>", "entry number 1 has no name"),
        ('<!DOCTYPE g [<!ENTITY a "b">]><glidein>&a;</glidein>', "declares XML entities"),
        ("absent.xml", "Cannot read absent.xml"),
    ],
)
def test_a_wrong_file_gets_its_cause_and_no_output(run, file, cause):
    result = run(file, status=1)
    assert cause in result.summary and not result.text


TEXT = st.text(st.sampled_from("ab1 .-:=\"'\\$()#[]\n\té\x7f\x9b\u2028"), max_size=8)
NAMES = st.sampled_from(["GLIDEIN_CPUS", "GLIDEIN_Site", "GLIDEIN_Start", "batch_queue", "+X"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.sampled_from(["condor", "arc", "nordugrid", "batch slurm"]),
    st.tuples(TEXT, TEXT, TEXT, TEXT),
    st.lists(st.tuples(NAMES | TEXT, st.sampled_from(["string", "int", "expr"]), TEXT), max_size=3),
    st.lists(st.tuples(NAMES | TEXT, TEXT), max_size=3),
)
def test_any_text_comes_out_as_settings_that_load(run, gridtype, texts, attrs, submit):
    name, comment, rsl, work_dir = texts
    fields = CE if gridtype == "condor" else 'gatekeeper="ce.example"'
    fields += f" gridtype='{gridtype}' comment={quoteattr(comment)} rsl={quoteattr(rsl)}"
    odd = entry(f"{fields} work_dir={quoteattr(work_dir)}", attrs, submit, f"x{name}")
    result = run(f"<entries>{entry()}{odd}</entries>")
    assert len(result.sites) == 2 or "Left out x" in result.comments
    assert result.text.replace("\n", "").isprintable()


def test_real_factories_files(run, corpus):
    result = run(
        *sorted(corpus.glob("factory/*Sites*.xml")), corpus / "factory/glideinwms--glideinWMS.xml"
    )
    kinds = {name: site.kind for name, site in result.sites.items()}
    assert kinds == {
        "TEST_SITE_1": "htcondor",
        "TEST_SITE_2": "htcondor",
        "TEST_SITE_BOSCO": "slurm",
    }
    for frontend in corpus.glob("factory/*frontend*.xml"):
        assert "configures a frontend" in run(frontend, status=1).summary
