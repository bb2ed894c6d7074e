"""The worker's HTTP endpoints: /metrics, /live and /ready."""

import errno
import logging
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from stream_hucb.config.worker import WorkerSettings
from stream_hucb.errors import UserError
from stream_hucb.kafka.worker.metrics import Metrics

log = logging.getLogger(__name__)

_DEFAULT_PORTS = range(9464, 9564)


def serve_monitor(settings: WorkerSettings, metrics: Metrics) -> None:
    """Serves in the background for the life of the process."""
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)

    class Endpoints(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            checks = {"/live": metrics.live, "/ready": metrics.live and metrics.phase == "ready"}
            if path == "/metrics":
                self._answer(200, generate_latest(registry))
            elif path in checks:
                self._answer(200 if checks[path] else 503, f"{metrics.phase}\n".encode())
            else:
                self._answer(404, b"try /metrics, /live or /ready\n")

        def _answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = _bind(settings, Endpoints)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    log.info(
        "serving /metrics, /live and /ready",
        extra={"host": settings.metrics_host, "port": server.server_port},
    )


def _bind(settings: WorkerSettings, handler: type[BaseHTTPRequestHandler]) -> ThreadingHTTPServer:
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.metrics_host else socket.AF_INET

    ports = _DEFAULT_PORTS if settings.metrics_port is None else [settings.metrics_port]
    for port in ports:
        try:
            return Server((settings.metrics_host, port), handler)
        except OSError as error:
            failure = f"cannot listen on {settings.metrics_host}:{port} ({error.strerror})"
            if error.errno != errno.EADDRINUSE:
                break
    raise UserError(f"{failure}: check worker.metrics_host and worker.metrics_port")
