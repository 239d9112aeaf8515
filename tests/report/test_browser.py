"""A report as a real browser lays it out. `make test-browser` runs this."""

import json
import os
import shutil
import subprocess
from html import escape

import pytest
from lxml import html
from report_cases import hostile

import fitproof as fp

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=900,700 --dump-dom"
)
# The report forbids scripts, so a page around it takes the measurements.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><pre></pre><script>
function measure(page) {
  const all = selector => [...page.querySelectorAll(selector)];
  const rule = (selector, side) => page.defaultView.getComputedStyle(all(selector)[0])[side];
  document.querySelector("pre").textContent = JSON.stringify({
    scripts: all("script").length,
    requests: page.defaultView.performance.getEntriesByType("resource").length,
    overflows: all("html, .grid").filter(e => e.scrollWidth > e.clientWidth + 1).length,
    labels: Object.fromEntries(all("svg text").map(e => [e.textContent, e.getBBox().width])),
    rules: [rule("table", "borderTopWidth"), rule("thead th", "borderBottomWidth"),
            rule("td", "borderBottomWidth"), rule("table", "borderBottomWidth")],
  });
}</script><iframe width="860" onload="measure(this.contentDocument)" srcdoc="REPORT"></iframe>"""


@pytest.mark.browser
def test_a_chinese_report_in_chromium(tmp_path):
    names = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    browser = next(filter(None, map(shutil.which, names)), None)
    assert browser, "Install Chromium, or give its path in CHROMIUM."
    fp.pca(hostile()).report(tmp_path / "report.html", "zh")
    probe = tmp_path / "probe.html"
    probe.write_text(
        PROBE.replace("REPORT", escape((tmp_path / "report.html").read_text("utf-8"))), "utf-8"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run([*command, probe.as_uri()], capture_output=True, check=True, timeout=90)
    found = json.loads(html.fromstring(shown.stdout).findtext(".//pre"))
    assert found["scripts"] == found["requests"] == found["overflows"] == 0
    assert found["rules"] == ["2px", "1px", "0px", "2px"]
    # Three characters of 12 px, each a full square.
    assert found["labels"]["碎石图"] == pytest.approx(36, rel=0.1)
