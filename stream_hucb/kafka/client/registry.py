"""A small Schema Registry client: writers' schemas in, ours out."""

import base64
import json
import ssl
import time
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import fastavro

from stream_hucb.config.kafka import RegistrySettings
from stream_hucb.errors import UserError

_TIMEOUT_SECONDS = 3
_REST_SECONDS = 1
# Short, since a replica of the registry may hear of a new schema a moment late.
_UNKNOWN_SECONDS = 1
_MOST_UNKNOWN = 1000
# The registry's own codes for "no such subject, version, schema". Any other 404 is a wrong address.
_NOT_REGISTERED = (40401, 40402, 40403)
_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"


class RegistryUnavailable(UserError):
    """No answer for now. The record may be sound, so try it again later."""


class WriterSchema(NamedTuple):
    kind: str
    avro: Any = None


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise UserError(f"kafka.registry.ca_file: cannot load {settings.ca_file}: {error}") from None
        self._schemas: dict[str, WriterSchema] = {}
        self._unknown_until: dict[str, float] = {}
        self._resting_until = 0.0
        self._failure = ""

    def schema(self, key: str) -> WriterSchema | None:
        """The schema at `ids/7` or `guids/…`; None if the registry says that it has none."""
        if key in self._schemas:
            return self._schemas[key]
        if time.monotonic() < self._unknown_until.get(key, 0):
            return None
        found = self._call(f"schemas/{key}")
        if found is None:
            if len(self._unknown_until) >= _MOST_UNKNOWN:
                self._unknown_until.clear()
            self._unknown_until[key] = time.monotonic() + _UNKNOWN_SECONDS
            return None
        self._schemas[key] = self._parse(found)
        return self._schemas[key]

    def register(self, subject: str, schema: dict[str, Any]) -> int:
        """The schema's id. It is looked up first: one registered beforehand needs no right to write."""
        path, body = f"subjects/{quote(subject, safe='')}", {"schema": json.dumps(schema)}
        answer = self._call(path, body) or self._call(f"{path}/versions", body)
        if not answer or not isinstance(answer.get("id"), int):
            raise self._unavailable("its answer has no schema id")
        return int(answer["id"])

    def ping(self) -> None:
        self._call("schemas/ids/1")

    def _parse(self, found: dict[str, Any]) -> WriterSchema:
        if "schema" not in found:
            raise self._unavailable("its answer has no schema")
        kind = found.get("schemaType", "AVRO")
        if kind != "AVRO":
            return WriterSchema(kind)
        try:
            return WriterSchema(kind, self._parse_avro(found, {}, set()))
        except RegistryUnavailable:
            raise
        except Exception as error:  # fastavro has no one class for a schema that it cannot use
            return WriterSchema(f"unreadable Avro ({error})")

    def _parse_avro(self, found: Any, named: dict[str, Any], seen: set[str]) -> Any:
        for reference in found.get("references") or ():
            path = f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                self._parse_avro(self._call(f"{path}?deleted=true"), named, seen)
        schema = json.loads(found["schema"])
        return fastavro.parse_schema(schema, named, expand=bool(seen), _ignore_default_error=True)

    def _call(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any] | None:
        if time.monotonic() < self._resting_until:
            raise RegistryUnavailable(self._failure)
        try:
            with urlopen(self._request(path, body), timeout=_TIMEOUT_SECONDS, context=self._tls) as response:
                return dict(json.load(response))
        except HTTPError as error:
            with error:
                if error.code == 404 and _error_code(error) in _NOT_REGISTERED:
                    return None
            if body is not None and error.code in (409, 422):
                raise UserError(
                    f"the Schema Registry refuses our schema for {path}: it holds an incompatible one"
                ) from None
            hint = ": check kafka.registry.username and password" if error.code in (401, 403) else ""
            raise self._unavailable(f"HTTP {error.code}{hint}") from None
        except (OSError, HTTPException) as error:
            raise self._unavailable(str(getattr(error, "reason", error))) from None
        except ValueError, TypeError:
            raise self._unavailable("its answer is not a registry's") from None

    def _request(self, path: str, body: dict[str, Any] | None) -> Request:
        settings = self._settings
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"{settings.url}/{path}", data, {"Content-Type": _CONTENT_TYPE})
        if settings.username is not None:
            password = settings.password.get_secret_value() if settings.password else ""
            token = base64.b64encode(f"{settings.username}:{password}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return request

    def _unavailable(self, cause: str) -> RegistryUnavailable:
        self._resting_until = time.monotonic() + _REST_SECONDS
        self._failure = f"the Schema Registry at {self._settings.url} is unavailable: {cause}"
        return RegistryUnavailable(self._failure)


def _error_code(error: HTTPError) -> object:
    try:
        return json.load(error)["error_code"]
    except OSError, HTTPException, ValueError, TypeError, KeyError:
        return None
