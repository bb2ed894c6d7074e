"""For commands that call a running server: where it is, and the call itself."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from stream_hucb.errors import UserError

if TYPE_CHECKING:
    from stream_hucb.config import Config

ServerUrl = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="A server's address, such as http://127.0.0.1:8080."),
]
# A new policy's kernels may have to be compiled first.
_PATIENCE_SECONDS = 600


def server_of(config: Config, url: str | None, data: Path | None) -> str | None:
    """The server that the options or the settings point to. None means Kafka, or a folder that is at rest."""
    from stream_hucb.local.lock import address_of

    if url and data:
        raise UserError("give --url or --data, and not both")
    if url or data:
        return address_of(data) if data else url
    if config.http.port and "kafka" not in config.model_fields_set:
        host = config.http.host
        return f"http://{f'[{host}]' if ':' in host else host}:{config.http.port}"
    return None


def call(config: Config, url: str, path: str, body: Any = None) -> dict[str, Any]:
    """It follows no redirect and uses no proxy, so the key goes to that address alone."""
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    headers = {"Content-Type": "application/json"}
    if config.http.key:
        headers["Authorization"] = f"Bearer {config.http.key.get_secret_value()}"
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise UserError("--url: write it as http://HOST:PORT")
        connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        with closing(connect(parts.netloc, timeout=_PATIENCE_SECONDS)) as connection:
            method, sent = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, parts.path.rstrip("/") + path, sent, headers)
            response = connection.getresponse()
            status, answer = response.status, json.loads(response.read())
    except (OSError, HTTPException) as error:
        raise UserError(f"no server answers at {url} ({error})") from None
    except json.JSONDecodeError, UnicodeDecodeError:
        answer = None
    if not isinstance(answer, dict):
        raise UserError(f"what answers at {url} is not stream-hucb")
    if status == 401:
        raise UserError(f"{url} needs its key: set STREAM_HUCB_HTTP__KEY")
    if status != 200:
        raise UserError(answer.get("detail") or f"{url} answered with status {status}")
    return answer
