"""The socket, and uvicorn on it."""

import logging
import socket
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from stream_hucb.config.http import HttpSettings
from stream_hucb.errors import UserError

DEFAULT_PORT = 8080
# Longer than load balancers keep an idle connection, so that we never close one that they are about to use.
_KEEP_ALIVE_SECONDS = 75
STOP_SECONDS = 10


def bind(settings: HttpSettings) -> socket.socket:
    """Do this first, so that a wrong address fails before any long work. It takes no calls until served."""
    port = DEFAULT_PORT if settings.port is None else settings.port
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family)
    try:
        address = socket.getaddrinfo(settings.host, port, family, socket.SOCK_STREAM)[0][4]
        if settings.key is None and not ip_address(address[0]).is_loopback:
            raise UserError(
                f"http.host is {settings.host}, which other machines can reach, so a key is needed: "
                "set STREAM_HUCB_HTTP__KEY to a long random text"
            )
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        listener.close()
        cause = getattr(error, "strerror", error)
        raise UserError(
            f"cannot listen on {settings.host}:{port} ({cause}): check http.host and the port"
        ) from None
    except UserError:
        listener.close()
        raise
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    """Call its `run([listener])` on any thread, or await `serve([listener])`. `should_exit` ends it.

    It logs no calls: they are many, and their paths are the callers' text.
    """
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    return uvicorn.Server(config)
