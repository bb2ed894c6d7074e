"""The few Schema Registry calls that clients make, served from memory on loopback."""

import base64
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class MockRegistry:
    """Set `status` to answer every call with that code, and `login` to require "name:password".

    While `starting` it has no schema yet, which only a `karapace` admits. With `tls`, a server's context, it
    speaks HTTPS. It is also an issuer of `token`, at /token, and once it has one it requires it.
    """

    def __init__(self, tls=None):
        self.schemas, self.subjects = [], {}
        self.status = self.code = self.login = self.token = None
        self.starting = self.karapace = self.needs_subject = False
        self.knows_guids = True
        self.calls = self.issued = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, query, body, authorization):
        self.calls += 1
        expected = self.login and f"Basic {base64.b64encode(self.login.encode()).decode()}"
        if self.token and path != "/token":
            expected = f"Bearer {self.token}"
        if expected and authorization != expected:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if path == "/token" and body["grant_type"] == ["client_credentials"]:
            self.issued += 1
            return 200, {"access_token": self.token, "token_type": "Bearer", "expires_in": 100}
        if self.status:
            return self.status, {"error_code": self.code or self.status, "message": "Failed"}
        if path == "/_health" and self.karapace:
            return 200, {"status": {"schema_registry_ready": not self.starting}, "healthy": True}
        if path == "/subjects":
            return 200, list(self.subjects)
        if found := re.fullmatch(r"/schemas/(ids|guids)/(.+)", path):
            number = int(found[2]) if found[1] == "ids" else uuid.UUID(found[2]).int
            if number >= 2**31 if found[1] == "ids" else not self.knows_guids:
                return _missing(404)
            hidden = self.starting or (self.needs_subject and "subject" not in query)
            return self._schema(number) if 0 < number <= len(self.schemas) and not hidden else _missing(40403)
        if found := re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\d+))?", path):
            return self._subject(found[1], found[2], found[3], body)
        return _missing(404)

    def _subject(self, subject, registering, version, body):
        versions = self.subjects.get(subject, [])
        if version and int(version) > len(versions):
            return _missing(40402)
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
            text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            address = urlsplit(self.path)
            body = parse_qs(text) if address.path == "/token" else json.loads(text or "null")
            login = self.headers.get("Authorization")
            status, answer = registry.answer(unquote(address.path), parse_qs(address.query), body, login)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    return Handler
