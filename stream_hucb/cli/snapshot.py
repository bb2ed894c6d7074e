"""`snapshot`: move a model between a file and a deployment."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stream_hucb.cli.deployment import DataFolder
from stream_hucb.cli.options import ConfigFile
from stream_hucb.errors import UserError


class Direction(StrEnum):
    PULL = "pull"
    PUSH = "push"


def snapshot(
    direction: Annotated[Direction, typer.Argument(help="pull: to the file. push: from it.")],
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The snapshot file.")],
    config_file: ConfigFile = None,
    data: DataFolder = None,
) -> None:
    """Pull a running deployment's model into a file, or push one for a new deployment to start from."""
    from stream_hucb.config import load_config
    from stream_hucb.kafka.client.clients import plain_errors
    from stream_hucb.kafka.journal.history import present_state
    from stream_hucb.kafka.journal.snapshot_topic import seed_deployment
    from stream_hucb.local import history as local
    from stream_hucb.processor import Processor
    from stream_hucb.storage.entries import Restarted
    from stream_hucb.storage.snapshot import require_replaceable

    config = load_config(config_file)
    with plain_errors():
        if direction is Direction.PULL:
            require_replaceable(file)
            processor = (
                local.present_state(data, config if config_file else None) if data else present_state(config)
            )
            processor.save(file)
            print(f"Saved {data or config.kafka.prefix} at model_version {processor.position} to {file}.")
        elif data:
            raise UserError(
                f"a folder starts from a snapshot with: stream-hucb serve --data {data} --snapshot {file}"
            )
        else:
            processor = Processor.load(file, config)
            processor.apply([Restarted()])
            seed_deployment(config, processor)
            print(f"The first worker of {config.kafka.prefix} will start from {file}.")
