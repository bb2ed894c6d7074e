import json
import re
import tomllib

import pytest

from stream_hucb.cli.init import init
from stream_hucb.config import Config, load_config
from stream_hucb.errors import UserError


def edges(path, *rows):
    names = ("source_type", "source_id", "target_type", "target_id")
    events = [dict(zip(names, row.split(" "), strict=True), type="edge", timestamp=0) for row in rows]
    events.append(
        {"type": "node", "node_type": "item", "node_id": "a", "timestamp": 0, "features": [1, 2, 3]}
    )
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return str(path)


def test_the_file_holds_the_defaults(tmp_path):
    init(tmp_path / "a.toml")
    assert load_config(tmp_path / "a.toml").model_dump() == Config().model_dump()


def test_every_commented_setting_is_a_real_one(tmp_path):
    init(tmp_path / "a.toml")
    text = re.sub(r"(?m)^# (\w+ = .*|\[[\[\w.\]]+)$", r"\1", (tmp_path / "a.toml").read_text())
    settings = tomllib.loads(text)
    settings["kafka"]["security"]["password"] = "x"
    config = Config.model_validate(settings)
    assert config.processor_settings() | {"surfaces": {}} == Config().processor_settings()
    assert config.surfaces["home"].at_most == {"brand": 2}
    assert config.inputs[0].type == "click"
    assert config.kafka.registry is not None


def test_meta_paths_and_feature_length_come_from_the_sample(tmp_path):
    sample = edges(
        tmp_path / "graph.jsonl",
        *["item a tag x", "item b tag x", "tag x item c", "user u user v"],
        *["item a barcode 1", "item b barcode 2"],  # relates no two items
        *["item a a>b 1", "item b a>b 1"],  # cannot be written in a path
        *["item a brand m", "item b brand n", "brand m land se", "brand n land se"],
        *['user u "clüb"\x7f 1', 'user v "clüb"\x7f 1'],
    )
    init(tmp_path / "a.toml", [sample])
    policy = load_config(tmp_path / "a.toml").policy
    assert policy.feature_dimensions == 3
    assert policy.meta_paths == (
        "user>item>tag>item",
        "user>user>item",
        'user>"clüb"\x7f>user>item',
        "user>item>brand>land>brand>item",
    )


def test_edges_of_no_use_are_explained(tmp_path, capsys):
    init(tmp_path / "a.toml", [edges(tmp_path / "graph.jsonl", "product a tag x", "product b tag x")])
    assert '["product", "tag"]' in capsys.readouterr().out


def test_a_file_is_never_overwritten_and_a_secret_never_written(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_HUCB_KAFKA__SECURITY__PASSWORD", "hunter2")
    init(tmp_path / "a.toml", prefix="first")
    with pytest.raises(UserError, match="exists"):
        init(tmp_path / "a.toml")
    assert 'prefix = "first"' in (tmp_path / "a.toml").read_text()
    assert "hunter2" not in (tmp_path / "a.toml").read_text()


def test_a_catalogue_proposes_meta_paths(tmp_path, capsys):
    (tmp_path / "items.csv").write_text(
        "sku,title,category,price\na,Hat,hats,3\nb,Cap,hats,3\nc,Mug,mugs,4\n"
    )
    init(tmp_path / "a.toml", [edges(tmp_path / "graph.jsonl", "user u user v")], str(tmp_path / "items.csv"))
    assert load_config(tmp_path / "a.toml").policy.meta_paths == ("user>item>category>item", "user>user>item")
    assert "read sku as item_id, title as text" in capsys.readouterr().out
