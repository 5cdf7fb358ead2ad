"""Test the HTML report in headless Chromium."""

import json
import os
import re
import shutil
from collections import Counter

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.alerts import hostile_rows
from tests.helpers import EXAMPLE_PCAP, nadscan

OFFLINE = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


@pytest.fixture(scope="module")
def browser(needs_programs):
    needs_programs("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *OFFLINE):
        options.add_argument(argument)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def show(browser, tmp_path, *arguments, width=1100):
    page = tmp_path / "report.html"
    nadscan("scan", *arguments, "--format", "html", "--output", page)
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False},
    )
    browser.get(page.as_uri())
    return page


def texts(browser, selector):
    return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]


def test_the_report_shows_the_incidents_and_loads_nothing(browser, tmp_path):
    page = show(browser, tmp_path, EXAMPLE_PCAP)
    assert texts(browser, "h1") == ["Action is needed: 192.0.2.80 got a flood."]
    classes = texts(browser, "details:not(.group) > summary b")
    assert classes == ["flood", "port-scan", "port-scan", "host-sweep"]
    assert "997 refused; open: 22, 80, 443" in texts(browser, ".group")[0]
    logged = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    requested = {
        message["params"]["request"]["url"]
        for message in logged
        if message["method"] == "Network.requestWillBeSent"
        and message["params"]["documentURL"] == page.as_uri()
    }
    assert (requested, browser.get_log("browser")) == ({page.as_uri()}, [])


def test_an_incident_marker_lies_under_its_traffic_and_links_to_its_evidence(browser, tmp_path):
    show(browser, tmp_path, EXAMPLE_PCAP)
    bars = [bar.rect for bar in browser.find_elements(By.CSS_SELECTOR, "svg rect")]
    tallest = max(bars, key=lambda bar: bar["height"])
    flood = browser.find_element(By.CSS_SELECTOR, ".lane a.high")
    assert flood.rect["x"] == pytest.approx(tallest["x"], abs=tallest["width"])
    browser.find_element(By.CSS_SELECTOR, "summary").click()
    assert texts(browser, "details dl")[0] == ""
    flood.click()
    assert "254 unverified addresses" in texts(browser, ":target")[0]


@pytest.mark.parametrize("width", [360, 1100])
def test_the_report_fits_the_window_and_no_severity_label_wraps(browser, tmp_path, width):
    show(browser, tmp_path, EXAMPLE_PCAP, width=width)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert len({e.rect["height"] for e in browser.find_elements(By.CSS_SELECTOR, ".severity")}) == 1


def test_names_from_the_input_stay_text_and_damage_is_shown(browser, tmp_path):
    show(browser, tmp_path, hostile_rows(tmp_path), tmp_path / "<b>missing")
    assert browser.find_elements(By.CSS_SELECTOR, "img, script, .problems b") == []
    assert "<img src=x" in texts(browser, "summary")[0]
    assert texts(browser, ".problems li") == [f"{tmp_path}/<b>missing: No such file or directory"]


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1100])
def test_hundreds_of_background_incidents_are_folded(browser, tmp_path, data, width):
    show(
        browser,
        tmp_path,
        data / "traffic/check/rita_cloud-server-72h_2024.conn.log.gz",
        width=width,
    )
    assert browser.execute_script("return document.documentElement.scrollHeight") < 2600
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    top = browser.find_element(By.CSS_SELECTOR, ".sources td").text
    browser.find_element(By.CSS_SELECTOR, ".sources a").click()
    assert top in texts(browser, ":target")[0]


def test_a_report_without_incidents_says_so(browser, tmp_path):
    show(browser, tmp_path, EXAMPLE_PCAP, "--min-severity", "critical")
    assert texts(browser, "details") == []
    assert "4 below --min-severity" in texts(browser, "#overview")[0]


@pytest.mark.parametrize("width", [360, 1100])
def test_each_host_has_its_incidents_and_a_picture_with_the_beacon_as_a_band(
    browser, tmp_path, data, width
):
    show(browser, tmp_path, data / "compromise/check/beacon_trickbot_7d_2018", width=width)
    for section in browser.find_elements(By.CSS_SELECTOR, "section.host"):
        address = section.find_element(By.CSS_SELECTOR, "h2").text.split()[1]
        assert all(f"from {address} " in text for text in texts(section, "summary"))
        path = section.find_element(By.CSS_SELECTOR, "svg path.medium").get_attribute("d")
        heights = Counter(re.findall(r" (\d+)h0", path))
        assert sum(count for _, count in heights.most_common(2)) > heights.total() / 2
    assert len(texts(browser, "section.host svg")) == 2
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
