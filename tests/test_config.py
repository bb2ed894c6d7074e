import pytest

from stream_hucb import Config, load_config
from stream_hucb.errors import UserError


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "c.toml").write_text(text, encoding)
        return tmp_path / "c.toml"

    return write


def test_the_environment_overrides_the_file_key_by_key(written, monkeypatch):
    monkeypatch.setenv("STREAM_HUCB_POLICY__EXPLORATION", "0.5")
    monkeypatch.setenv("STREAM_HUCB_POLICY__META_PATHS", '["user > user > item"]')
    policy = load_config(written('[policy]\r\nkind = "c3ucb"\r\nexploration = 0.1', "utf-8-sig")).policy
    assert (policy.kind, policy.exploration, policy.meta_paths) == ("c3ucb", 0.5, ("user>user>item",))
    assert Config().policy.exploration == 0.004


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[policy]\nexploraton = 0.1", "policy.exploraton: no such setting"),
        ("[polcy]\nkind = 'hucb'", "polcy: no such setting"),
        ("[policy]\nkind = hucb", "line 2"),
        ("[feedback]\nwindow_seconds = 0", "feedback.window_seconds"),
    ],
)
def test_a_mistake_in_the_file_is_named(written, text, words):
    with pytest.raises(UserError, match=words):
        load_config(written(text))


@pytest.mark.parametrize("name", ["STREAM_HUCB_POLICY_KIND", "STREAM_HUCB_POLICY__KNID"])
def test_a_misspelt_variable_is_an_error(name, monkeypatch):
    monkeypatch.setenv(name, "hunter2")
    with pytest.raises(UserError, match="no such setting") as caught:
        load_config()
    assert name in str(caught.value)
    assert "hunter2" not in str(caught.value)
