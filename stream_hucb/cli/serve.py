"""`serve`: the HTTP API in one process, with no Kafka."""

from pathlib import Path
from typing import Annotated

import typer

from stream_hucb.cli.options import ConfigFile


def serve(
    data: Annotated[
        Path, typer.Option("--data", metavar="DIR", file_okay=False, help="The folder that keeps the model.")
    ],
    config_file: ConfigFile = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="Default: http.port, or 8080. 0 takes a free one.")
    ] = None,
    snapshot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="What a new folder starts from."),
    ] = None,
) -> None:
    """Answer requests and learn from events over HTTP, in one process with no Kafka.

    All that it accepts is kept in the data folder, so a restart goes on where it stopped.
    """
    from stream_hucb.config import load_config
    from stream_hucb.local.service import serve_folder
    from stream_hucb.serving.logs import configure_logs

    config = load_config(config_file)
    configure_logs(config.worker.log_format)
    if port is not None:
        config = config.changed({"http.port": port})
    serve_folder(data, config, config_file is not None, snapshot)
