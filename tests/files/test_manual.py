"""docs/files.md says what the reader does."""

import re
from pathlib import Path

from stream_hucb.files.names import meaning

PAGE = (Path(__file__).parents[2] / "docs/files.md").read_text()


def test_the_examples_run_and_say_what_the_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in zip(
        ["orders.csv", "products.csv"], re.findall(r"```csv\n(.*?)```", PAGE, re.S), strict=True
    ):
        Path(name).write_text(text)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], found := {})
    assert found["history"].reading in PAGE
    assert found["catalogue"].meta_paths == ["user>item>category>item", "user>item>tags>item"]


def test_each_listed_name_has_its_listed_meaning():
    table = PAGE.partition("| Column | Also found as |")[2].partition("\n\n")[0]
    rows = [re.findall(r"`([a-z]\w*)`", line) for line in table.splitlines()[2:]]
    assert len(rows) > 10
    assert [{*map(meaning, names)} for names in rows] == [{names[0]} for names in rows]
