"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SELF_CONTAINED = [
    "README.md",
    *(f"docs/{name}.md" for name in ("architecture", "curves", "estimators", "problems")),
]


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_the_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+\.md)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
