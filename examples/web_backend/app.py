"""A web backend that asks for slates and reports what became of them, with the standard library alone.

GET  /slate?user=7&k=3                              -> {"request_id": …, "items": […], "fallback": false}
POST /impression  {"request_id": …, "items": […]}   once the slate is on screen
POST /click       {"request_id": …, "item_id": …}

If the API has a key, put it in STREAM_HUCB_HTTP__KEY. The browser never sees it.
"""

import argparse
import json
import os
import uuid
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

# Shown when no decision comes in time, so that the page never waits on the recommender.
BEST_SELLERS = [str(number) for number in range(100)]
FEEDBACK_FIELDS = {"/impression": ("request_id", "items"), "/click": ("request_id", "item_id")}
MOST_BODY_BYTES = 65_536


class Recommender:
    def __init__(self, url: str, key: str | None, timeout_seconds: float) -> None:
        self._url, self._timeout = url.rstrip("/"), timeout_seconds
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._opener = build_opener(ProxyHandler({}))

    def post(self, path: str, fields: dict) -> dict | None:
        """The answer, or None if there is no good one in time."""
        request = Request(self._url + path, json.dumps(fields).encode(), self._headers)
        try:
            with self._opener.open(request, timeout=self._timeout) as reply:
                return json.load(reply)
        except HTTPError as error:
            with error:
                print(f"{path}: {error.code} {error.read()!r}", flush=True)
        except (OSError, HTTPException) as error:
            print(f"{path}: {error}", flush=True)
        return None

    def slate(self, user: str | None, k: int) -> dict:
        decision = self.post("/v1/recommend", {"user_id": user, "k": k})
        if decision and decision["items"]:
            return {"request_id": decision["request_id"], "items": decision["items"], "fallback": False}
        # Reported under an id of its own, this slate is learned from as another system's.
        return {"request_id": uuid.uuid4().hex, "items": BEST_SELLERS[:k], "fallback": True}


class Handler(BaseHTTPRequestHandler):
    recommender: Recommender

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        k = query.get("k", "3")
        if url.path != "/slate":
            self._reply(404, {"error": "try /slate"})
        elif k not in map(str, range(1, 101)):
            self._reply(400, {"error": "k must be from 1 to 100"})
        else:
            # A real site takes the user from its login, never from the address.
            self._reply(200, self.recommender.slate(query.get("user"), int(k)))

    def do_POST(self) -> None:
        names = FEEDBACK_FIELDS.get(self.path)
        if names is None:
            return self._reply(404, {"error": "try /impression or /click"})
        try:
            length = min(abs(int(self.headers["Content-Length"])), MOST_BODY_BYTES)
            body = json.loads(self.rfile.read(length))
            # Only these fields: a browser must not choose its own reward or probabilities.
            event = {"type": self.path[1:]} | {name: body[name] for name in names}
        except ValueError, TypeError, KeyError:
            return self._reply(400, {"error": f"send JSON with {' and '.join(names)}"})
        receipt = self.recommender.post("/v1/events", event)
        if receipt is None:
            return self._reply(503, {"error": "send it again later; a repeat counts once"})
        if receipt["rejected"]:
            return self._reply(400, {"error": receipt["rejected"][0]["detail"]})
        return self._reply(200, {})

    def _reply(self, status: int, body: dict) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--api", default="http://127.0.0.1:8080", help="where stream-hucb listens")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--timeout", type=float, default=0.2, help="seconds to wait for an answer")
    options = parser.parse_args()
    Handler.recommender = Recommender(options.api, os.environ.get("STREAM_HUCB_HTTP__KEY"), options.timeout)
    with ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
