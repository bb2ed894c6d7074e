"""The command line, run in this process, where imports and kernels are loaded already."""

from typer.testing import CliRunner

from stream_hucb.cli import build_app
from tests.kafka.deployment import _toml


def command(*arguments, status=0, stdin=None):
    """What it prints. A UserError is raised."""
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def settings_file(deployment, changes=None):
    path = deployment.directory / f"{deployment.prefix}.toml"
    settings = deployment.settings | (changes or {})
    path.write_text("".join(f"{name} = {_toml(value)}\n" for name, value in settings.items()))
    return path
