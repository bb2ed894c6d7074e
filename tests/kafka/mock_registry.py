"""The few Schema Registry calls that clients make, served from memory on loopback."""

import base64
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class MockRegistry:
    """Set `status` to answer every call with that code, and `login` to require "name:password"."""

    def __init__(self):
        self.schemas, self.subjects = [], {}
        self.status = self.login = None
        self.calls = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, body, authorization):
        self.calls += 1
        if self.login and authorization != f"Basic {base64.b64encode(self.login.encode()).decode()}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if self.status:
            return self.status, {"error_code": self.status, "message": "Failed"}
        if found := re.fullmatch(r"/schemas/(ids|guids)/(.+)", path):
            number = int(found[2]) if found[1] == "ids" else uuid.UUID(found[2]).int
            return self._schema(number) if 0 < number <= len(self.schemas) else _missing(40403)
        if found := re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\d+))?", path):
            return self._subject(found[1], found[2], found[3], body)
        return _missing(404)

    def _subject(self, subject, registering, version, body):
        versions = self.subjects.get(subject, [])
        if version:
            return self._schema(versions[int(version) - 1], subject, int(version))
        schema = {name: body[name] for name in ("schema", "schemaType", "references") if body.get(name)}
        if registering and schema not in [self.schemas[number - 1] for number in versions]:
            self.schemas.append(schema)
            versions = self.subjects[subject] = [*versions, len(self.schemas)]
        for version, number in enumerate(versions, 1):
            if self.schemas[number - 1] == schema:
                return self._schema(number, subject, version)
        return _missing(40403 if versions else 40401)

    def _schema(self, number, subject=None, version=None):
        ids = {"id": number, "guid": str(uuid.UUID(int=number)), "subject": subject, "version": version}
        return 200, self.schemas[number - 1] | ids


def _missing(code):
    return 404, {"error_code": code, "message": "Not found"}


def _handler(registry):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            path = unquote(urlsplit(self.path).path)
            status, answer = registry.answer(path, body, self.headers.get("Authorization"))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    return Handler
