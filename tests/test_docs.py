import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from stream_hucb import Config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]


def test_the_library_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)[1], {})
    assert (tmp_path / "model.snapshot").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_setting_is_documented():
    def keys(section):
        for name, value in section:
            yield from keys(value) if isinstance(value, BaseModel) else [name]

    manual = "".join(page.read_text() for page in PAGES)
    assert [key for key in keys(Config()) if not re.search(rf"[`.\[\n]{key}[`\] ]", manual)] == []
