"""`configure`: put a changed settings file into force, with no restart."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from stream_hucb.cli.deployment import DataFolder
from stream_hucb.cli.options import ConfigFile
from stream_hucb.cli.remote import ServerUrl, call, server_of
from stream_hucb.errors import UserError


def configure(
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="The settings; the same as --config.")
    ] = None,
    config_file: ConfigFile = None,
    url: ServerUrl = None,
    data: DataFolder = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, even at a terminal.")] = False,
) -> None:
    """Apply a changed settings file to a running deployment: surfaces, an experiment, windows, meta-paths.

    It first shows what will change. If any of it cannot change live, nothing does.
    """
    from stream_hucb.config import load_config
    from stream_hucb.config.live import Change

    if (file is None) == (config_file is None):
        raise UserError("name one settings file: stream-hucb configure -c FILE")
    config = load_config(file or config_file)
    if server := server_of(config, url, data):
        # The other sections are the host's own, and may hold secrets.
        settings = config.model_dump(
            mode="json", include=set(config.processor_settings()), exclude_unset=True
        )
        listed = call(config, server, "/v1/configure", {"settings": settings, "dry_run": True})["changes"]
        if not _agreed([Change(**change) for change in listed], dry_run, yes):
            return
        call(config, server, "/v1/configure", {"settings": settings, "dry_run": False})
    elif data:
        raise UserError(f"nothing is serving {data}: start `stream-hucb serve --data {data}` first")
    else:
        from stream_hucb.kafka.client.clients import plain_errors
        from stream_hucb.kafka.tools.configure import Configurer

        with plain_errors():
            configurer = Configurer(config)
            if not _agreed(configurer.changes, dry_run, yes):
                return
            configurer.commit()
    print("The changes are in force.")


def _agreed(changes: Sequence[object], dry_run: bool, yes: bool) -> bool:
    print("\n".join(map(str, changes)) or "The deployment has these settings already.", flush=True)
    if changes and dry_run:
        print("This was a dry run, so nothing has changed.")
    return (
        bool(changes)
        and not dry_run
        and (yes or not sys.stdin.isatty() or typer.confirm("Apply?", abort=True))
    )
