"""Check `--config`."""

import pytest

from tests.helpers import EXAMPLE_CSV, EXAMPLE_INCIDENTS, events, nadscan, outline, saved

ALLOWED = '[[allow]]\nsource = "198.51.100.66"\nreason = "ours"\n'


def test_the_command_line_wins_and_then_the_environment(tmp_path):
    config = saved(tmp_path, 'format = "json"\nmin-severity = "high"\n')

    def count(*options, **env):
        return len(
            events(nadscan("scan", EXAMPLE_CSV, "--config", config, *options, env=env).stdout)
        )

    assert count() == 1
    assert count(NADSCAN_MIN_SEVERITY="medium") == 3
    assert count("--min-severity", "low", NADSCAN_MIN_SEVERITY="medium") == 4


def test_paths_start_at_the_file_and_keys_may_be_spelt_loosely(tmp_path):
    saved(tmp_path, ALLOWED, "allow.toml")
    text = (
        '\ufeffHome_Net = "192.0.2.0/24"\r\nallowlist = "allow.toml"\r\nstate = '
        '"state.db"\r\ntop = 0\r\nonly-new = true\r\nsince = 2026-03-17T09:03:00Z\r\n'
    )
    env = {"NADSCAN_CONFIG": str(saved(tmp_path, text, "site.toml"))}
    found = nadscan("scan", EXAMPLE_CSV, "--format", "json", env=env).stdout
    assert outline(found) == [EXAMPLE_INCIDENTS[n] for n in (0, 2, 3)]
    assert events(found)[0]["network"]["direction"] == "inbound"
    assert nadscan("scan", EXAMPLE_CSV, env=env).stdout == ""


def test_other_commands_take_only_the_sites_settings(tmp_path):
    text = 'format = "cef"\noutput = "out.cef"\ninterface = "eth9"\n[column]\nsrc_ip = "Von"\n'
    config, log = (
        saved(tmp_path, text, "site.toml"),
        saved(tmp_path, EXAMPLE_CSV.read_text().replace("src_ip", "Von")),
    )
    assert nadscan("flows", log, "--config", config).stdout.startswith("start,")
    assert "port-scan" in nadscan("show", "198.51.100.66", log, "--config", config).stdout
    assert "[[allow]]" in nadscan("scan", log, "--allow-entry", "9e5e", "--config", config).stdout
    assert not (tmp_path / "out.cef").exists()
    nadscan("scan", log, "--config", config, "-o", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().startswith("<!doctype")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('homenet = "10.0.0.0/8"', "Did you mean home-net?"),
        ('quiet = "yes"', "quiet takes true or false"),
        ("top = true", "top takes one value"),
        ('format = ["json", "csv"]', "format takes one value"),
        ('format = "pdf"', "'pdf' is not one of"),
        ("home-net = 10.0.0.0/8", "need quotes"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    result = nadscan("scan", EXAMPLE_CSV, "--config", saved(tmp_path, text, "site.toml"))
    assert (result.exit_code, message in result.stderr, "site.toml" in result.stderr) == (
        2,
        True,
        True,
    )
