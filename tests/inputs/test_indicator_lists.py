"""Check that lists of indicators are read as people send them."""

import gzip
import ipaddress
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.core.addresses import PACKED, pack_address
from nadscan.core.errors import UsageError
from nadscan.inputs.indicators.lists import read_lists
from tests.helpers import saved

ADDRESS, DOMAIN, HASH = "203.0.113.9", "evil.example.com", "44d88612fea8a8f36de82e1278abb02f"
ROWS = [["First seen", "Type", "IOC value", "Reference"], ["2026-01-01", "ip", ADDRESS, "a.org"]]
ROWS += [["2026-01-02", "domain", DOMAIN, "https://b.org/x"], ["", "filename", "invoice.zip", ""]]


def read(tmp_path, content):
    (found,) = read_lists([str(saved(tmp_path, content))])
    return found


def entries(found):
    ranges = map(found.range_text, range(len(found.firsts)))
    return sorted([*ranges, *found.domains.to_pylist(), *found.hosts.to_pylist()])


def stix(*patterns, **fields):
    own = {"type": "indicator", "id": "indicator--1", "pattern_type": "stix"} | fields
    objects = [own | {"pattern": pattern} for pattern in patterns]
    objects += [{"type": "ipv4-addr", "id": "ipv4-addr--1", "value": "198.51.100.1"}]
    return json.dumps({"type": "bundle", "id": "bundle--1", "objects": objects}, indent=1)


def attribute(kind, value, to_ids=True):
    return {"type": kind, "category": "Network activity", "value": value, "to_ids": to_ids}


MISP = {
    "Event": {
        "info": "see example.org",
        "Attribute": [
            attribute("ip-dst|port", f"{ADDRESS}|443"),
            attribute("link", "https://a.org"),
        ],
        "Object": [
            {"Attribute": [attribute("hostname", DOMAIN), attribute("domain", "b.org", False)]}
        ],
    }
}
FORMS = {
    "plain": f"{ADDRESS}\n{DOMAIN}",
    "windows": f"\ufeff {ADDRESS} \r\n\r\n{DOMAIN.upper()}.\r\n".encode("utf-16-le"),
    # Without a time, as these bytes are part of a test's ID, on which all workers must agree.
    "compressed": gzip.compress(f"{ADDRESS}\n{DOMAIN}\n".encode(), mtime=0),
    "comments": f"# from a.org\n; b.org\n{ADDRESS} ; SBL1 c.org\n*.{DOMAIN}  # see d.org\n",
    "defanged": "203[.]0[.]113[.]9\nevil(.)example[dot]com\n",
    "urls": f"hxxp[://]user:pw@{ADDRESS}:8080/a,b.org?c=d.org\nhxxps[:]//evil[.]example[.]com/x\n",
    "markdown": f"* **{DOMAIN}**\n\u2022[{ADDRESS}]\n",
    "rules": f'alert ip [{ADDRESS}] any -> any any (msg:"x"; reference:url,a.org;)\n'
    f"address=/{DOMAIN}/0.0.0.0\n",
    "other titles": f"Name,C2,Notes\n{DOMAIN},{ADDRESS},a.org\n",
    "other types": f"Indicator,Type\n{DOMAIN},File download URL\n{ADDRESS},Phishing link\n",
    "line breaks in cells": f'value,comment,to_ids\n{DOMAIN},"a\nb",1\nb.org,"a\n\nc.org",0\n'
    f'{ADDRESS},5" disk,1\n',
    "other json": json.dumps(
        {
            "references": ["https://a.org/x"],
            "name": "b.org",
            "data": [
                {"ipAddress": ADDRESS},
                {"indicator": DOMAIN},
                {"indicator": "a.zip", "type": "FilePath"},
            ],
        }
    ),
    "ports": f"{ADDRESS}:443\n{DOMAIN}:8443/gate.php\n",
    "one line": f"C2 servers: {ADDRESS}, {DOMAIN}\n",
    "hosts file": f"127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0\t{DOMAIN}\n{ADDRESS}\n",
    "adblock": f"[Adblock Plus]\n! Title: a.org\n||{DOMAIN}^$all\n||{ADDRESS}^\n"
    "@@||b.org^\nc.org##.banner\n",
    "a comment like a header": f"# Emotet, C2 addresses\n{ADDRESS},{DOMAIN}\n",
    "a title like a header": f"Updated daily, malicious domains\n{ADDRESS}\n{DOMAIN}\n",
    "an address in a query": f"http://{DOMAIN}?u=a@b.org\n{ADDRESS}\n",
    "no header": f"{ADDRESS},Emotet,2026-01-01,https://a.org/x\n{DOMAIN},Emotet,,\n",
    "csv": "\n".join(map(",".join, ROWS)),
    "csv with a title": "Advisory 7;;;\n;;;\n" + "\n".join(map(";".join, ROWS)),
    "quoted csv": f'# id,note,url,link\n"1","a, b.org","http://{DOMAIN}/a,b","https://c.org/"\n'
    f'"2", "", "http://{ADDRESS}/", ""\n',
    "zeek": "#fields\tindicator\tindicator_type\tmeta.source\tmeta.url\n"
    f"{ADDRESS}\tIntel::ADDR\ta.org\t-\n{DOMAIN}/x\tIntel::URL\tcert\thttp://b.org/\n"
    "setup.sh\tIntel::FILE_NAME\tcert\t-\n",
    "misp csv": f"uuid,type,value,to_ids\n1,ip-dst,{ADDRESS},1\n2,domain,{DOMAIN},1\n"
    "3,domain,a.org,0",
    "stix": stix(
        f"[ipv4-addr:value = '{ADDRESS}/32' AND ipv4-addr:value != '198.51.100.2']",
        f"[url:value IN ('https://{DOMAIN}/a')] OR [file:name = 'setup.sh']",
    ),
    "misp": json.dumps({"response": [MISP]}),
    "json lines": f'{{"ioc": "{ADDRESS}", "reporter": "a.org"}}\n{{"ioc": "{DOMAIN}"}}\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_entries(tmp_path, form):
    assert entries(read(tmp_path, FORMS[form])) == [ADDRESS, DOMAIN]


def test_a_workbook_is_read_like_its_table(tmp_path):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    book.save(tmp_path / "list.xlsx")
    assert list(map(entries, read_lists([str(tmp_path / "list.xlsx")]))) == [[ADDRESS, DOMAIN]]


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        ("198.51.100.77/24", "198.51.100.0/24"),
        ("198.51.100.7 - 198.51.100.9", "198.51.100.7-198.51.100.9"),
        ("2001:DB8::/48", "2001:db8::/48"),
        ("http://[2001:db8::9]:80/x", "2001:db8::9"),
        ("bücher.de", "xn--bcher-kva.de"),
        ("192.168.1.0/24", "192.168.1.0/24"),
    ],
)
def test_networks_and_rarer_names(tmp_path, line, entry):
    assert entries(read(tmp_path, line)) == [entry]


def test_unused_lines_are_counted_and_named(tmp_path):
    unused = [HASH, "10.0.0.0/8", "0.0.0.0/0", "invoice.exe", "\x1b[31m", "a@b.org", "1.2.3.999"]
    found = read(tmp_path, "\n".join([ADDRESS, "", "# a comment", *unused]))
    assert (entries(found), found.unused.total) == ([ADDRESS], len(unused))
    assert str(found.unused).startswith(f'7 not used: line 4 "{HASH}", line 5 "10.0.0.0/8"')
    assert str(found.unused).isprintable()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HASH, "no address or domain"),
        (stix(f"[ipv4-addr:value = '{ADDRESS}']", revoked=True), "revoked"),
        (FORMS["stix"][:-9], "JSON"),
        (FORMS["compressed"][:-9], "cut|end"),
        (b"%PDF-1.7\n203.0.113.9\n", "not plain text"),
    ],
)
def test_a_list_that_could_match_nothing_or_is_cut_is_refused(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, content)


def test_a_domain_covers_the_names_under_it_and_a_url_only_its_host(tmp_path):
    found = read(tmp_path, "example.com\nhttps://example.org/a/b\n")
    names = ["a.b.example.com", "notexample.com", "com", "example.org", "www.example.org", ""]
    assert found.entries_for(names) == [
        "example.com",
        None,
        None,
        "a URL at example.org",
        None,
        None,
    ]


@pytest.mark.parametrize(("prefix", "bits"), [("198.51.100.", 32), ("2001:db8::", 128)])
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 5)), min_size=1, max_size=8))
def test_addresses_match_as_the_standard_library_says(tmp_path, prefix, bits, pairs):
    networks = [ipaddress.ip_network(f"{prefix}{n}/{bits - size}", False) for n, size in pairs]
    addresses = [f"{prefix}{number}" for number in range(100)]
    packed = np.frombuffer(b"".join(map(pack_address, addresses)), PACKED)
    found = read(tmp_path, "\n".join(map(str, networks))).ranges_of(packed) >= 0
    assert list(found) == [any(ipaddress.ip_address(a) in n for n in networks) for a in addresses]


@pytest.mark.parametrize(
    "page", ['<!DOCTYPE html><a href="https://a.org/">Help</a>', '{"status": "unknown key"}']
)
def test_a_servers_error_page_is_no_list(tmp_path, page):
    with pytest.raises(UsageError, match=r"not plain text|no address or domain"):
        read(tmp_path, page)


@pytest.mark.parametrize("step", [1, -1])
def test_an_advisorys_prose_is_left_out_however_far_from_the_defanged_entries(tmp_path, step):
    plain = [f"host{n}.example.net" for n in range(100_000)]
    lines = ["evil[.]example", *plain, "The malware also asks api.example.org for its address."]
    found = read(tmp_path, "\n".join(lines[::step]))
    assert set(entries(found)) ^ set(plain) == {"evil.example"}
    assert found.unused.total == 1
