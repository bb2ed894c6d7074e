import json
import re
from pathlib import Path
from typing import get_args

import pytest
from typer.testing import CliRunner

from stream_hucb import Config
from stream_hucb.cli import COMMANDS, build_app
from stream_hucb.events.models import MODELS, Event

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md")), *sorted(ROOT.glob("examples/**/*.md"))]
SCHEMA = Config.model_json_schema()


def test_the_library_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (DOCS / "library.md").read_text(), re.DOTALL)[1], {})
    assert (tmp_path / "model.snapshot").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_index_names_every_page():
    linked = set(re.findall(r"\]\((\w+\.md)\)", (DOCS / "README.md").read_text()))
    assert linked | {"README.md"} == {page.name for page in DOCS.glob("*.md")}


def test_the_architecture_names_real_files():
    names = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (DOCS / "architecture.md").read_text())
    assert names
    assert [
        name for name in names if not any((ROOT / top / name).exists() for top in ("stream_hucb", ""))
    ] == []


def test_help_lists_every_command_under_its_purpose():
    _, *sections = CliRunner().invoke(build_app(), ["--help"]).stdout.split("\n\n")
    listed = {each.partition(":")[0]: re.findall(r"^  (\w+)  ", each, re.MULTILINE) for each in sections}
    assert {purpose: listed[purpose] for purpose in COMMANDS} == {
        purpose: list(commands) for purpose, commands in COMMANDS.items()
    }


@pytest.mark.parametrize("name", MODELS)
def test_events_have_the_documented_fields(name):
    model = MODELS[name]
    row = re.search(rf"^\| `{name}` \|(.*)", (DOCS / "events.md").read_text(), re.MULTILINE)[1]
    assert set(re.findall(r"`(\w+\??)`", row)) == {
        field + "?" * (model in get_args(Event) and not info.is_required())
        for field, info in model.model_fields.items()
        if field != "type"
    }


def _as_written(value):
    if value in (None, [], {}):
        return "none"
    if isinstance(value, bool | str):
        return f"`{json.dumps(value)}`"
    return f"{value:,.15g}" if 1e-4 < abs(value) < 1e7 else f"{value:.3g}"


def _allowed(field):
    """The choices and the limits of a setting, as the reference writes them."""
    for form in field.get("anyOf", [field]):
        if choices := form.get("enum") or ("const" in form and [form["const"]]):
            return ", ".join(map(_as_written, choices))
        words = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
        if bounds := [f"{word} {_as_written(form[key])}" for key, word in words.items() if key in form]:
            return ", ".join(bounds)
        for kind, unit in (("Items", "entries"), ("Properties", "entries"), ("Length", "characters")):
            if most := form.get(f"max{kind}"):
                return f"{form.get(f'min{kind}', 0)} to {most} {unit}"
    return ""


def settings_of(section, prefix=""):
    """Each setting's name, with its default and what it allows."""
    for key, field in section["properties"].items():
        inner = re.search(r'"#/\$defs/(\w+)"', json.dumps(field))
        if not inner or "maxItems" in field:
            default = "required" if key in section.get("required", ()) else _as_written(field.get("default"))
            yield prefix + key, (default, _allowed(field))
        if inner:
            yield from settings_of(SCHEMA["$defs"][inner[1]], f"{prefix}{key}.")


def test_the_settings_reference_has_the_models_names_defaults_and_limits():
    documented, sections = {}, [""]
    for line in (DOCS / "settings.md").read_text().splitlines():
        if line.startswith("#"):
            sections = [f"{name}.".replace(".NAME", "") for name in re.findall(r"\[([\w.]+)\]", line)] or [""]
        elif row := re.fullmatch(r"\| `(\w+)` \| (.+?) \| (.*?) ?\| \S.* \|", line):
            documented |= {section + row[1]: (row[2], row[3]) for section in sections}
    assert documented == dict(settings_of(SCHEMA))
