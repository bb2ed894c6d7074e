"""A small Schema Registry client: writers' schemas in, ours out.

A record whose schema the registry lacks is a dead letter, so "not found" is believed only from a registry
that is known to be serving. One that is starting gives the same answer for schemas that it has.
"""

import json
import time
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from stream_hucb.config.kafka import RegistrySettings
from stream_hucb.errors import UserError
from stream_hucb.events.avro_reading import parse_schema
from stream_hucb.kafka.client.credentials import basic_login, tls_context, tokens
from stream_hucb.kafka.client.faults import Unreachable

_TIMEOUT_SECONDS = 3
_REST_SECONDS = 1
# A replica of the registry may hear of a new schema a moment late.
_LAG_SECONDS = 2
# Registries count ids up, from 1 or from 100,001. A larger one is not worth that wait.
_LIKELY_IDS = 1 << 20
_JAVA_INTEGERS = 1 << 31
_MOST_UNKNOWN = 1000
# The registry's own codes for "no such subject, version, schema". Any other 404 may be a wrong address.
_NOT_REGISTERED = (40401, 40402, 40403)
# It is being migrated, or is read-only for now.
_NOT_PERMITTED = 42205
_NOT_UNDERSTOOD = (400, 404, 405, 422, 501)
_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"
_EXTENSION_HEADERS = {"logicalCluster": "target-sr-cluster", "identityPoolId": "Confluent-Identity-Pool-Id"}


class RegistryUnavailable(UserError):
    """No answer for now. The record may be sound, so try it again later."""


class WriterSchema(NamedTuple):
    kind: str
    avro: Any = None


class _Answer(NamedTuple):
    status: int
    body: Any

    @property
    def code(self) -> object:
        return self.body.get("error_code") if type(self.body) is dict else None

    @property
    def not_registered(self) -> bool:
        return self.status == 404 and self.code in _NOT_REGISTERED


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._tls = tls_context(settings, "kafka.registry")
        self._tokens = tokens(settings.oauth, "kafka.registry") if settings.oauth else None
        self._schemas: dict[tuple[int | str, str], WriterSchema] = {}
        # The address of the schema that it last served.
        self._served = "schemas/ids/1"
        # By address: when it was first not found, and until when that need not be asked again.
        self._missing_since: dict[str, float] = {}
        self._missing_until: dict[str, float] = {}
        # Since when it has served nothing that was asked of it.
        self._empty_since: float | None = None
        self._resting_until = 0.0
        self._failure = ""

    def schema(self, key: int | str, subject: str) -> WriterSchema | None:
        """The schema with this id or GUID; None if the registry has none. Raises `RegistryUnavailable`."""
        if (key, subject) not in self._schemas:
            if (found := self._look_up(key, subject)) is None:
                return None
            self._schemas[key, subject] = self._parse(found)
        return self._schemas[key, subject]

    def register(self, subject: str, schema: dict[str, Any]) -> int:
        """The schema's id. It is looked up first: one registered beforehand needs no right to write."""
        path, body = f"subjects/{quote(subject, safe='')}", {"schema": json.dumps(schema)}
        answer = self._call(path, body)
        if answer.not_registered:
            answer = self._call(f"{path}/versions", body)
        if answer.status in (409, 422) and answer.code != _NOT_PERMITTED:
            raise UserError(
                f"the Schema Registry refuses our schema for {path}: it holds an incompatible one"
            )
        return int(self._field(answer, "id", int)["id"])

    def ping(self) -> None:
        """Raises `RegistryUnavailable` unless a registry answers at the address."""
        answer = self._call("schemas/ids/1")
        if not answer.not_registered and answer.status != 200:
            self._field(self._call("subjects"), None)

    def _look_up(self, key: int | str, subject: str) -> dict[str, Any] | None:
        path = f"schemas/{'ids' if isinstance(key, int) else 'guids'}/{key}"
        if time.monotonic() < self._missing_until.get(path, 0):
            return None
        if len(self._missing_since) + len(self._missing_until) >= _MOST_UNKNOWN:
            self._missing_since, self._missing_until = {}, {}
        # Contexts and access rules go by the subject. But the schema may be under another than the topic's.
        answer = self._call(asked := f"{path}?subject={quote(subject, safe='')}")
        if answer.status != 200 and (plain := self._call(path)).status == 200:
            asked, answer = path, plain
        if answer.not_registered:
            self._confirm_missing(path, may_be_new=isinstance(key, str) or key < _LIKELY_IDS)
        elif _is_unsupported(key, answer):
            self.ping()
        else:
            found = self._field(answer, "schema")
            self._served, self._empty_since = asked, None
            return found
        self._missing_until[path] = time.monotonic() + _REST_SECONDS
        return None

    def _confirm_missing(self, path: str, may_be_new: bool) -> None:
        """Raises `RegistryUnavailable` for as long as its "not found" is in doubt."""
        now, patience = time.monotonic(), self._settings.patience_seconds
        since = self._missing_since.setdefault(path, now)
        ready = self._says_it_is_ready()
        if ready is False:
            raise self._unavailable("it is still starting")
        if ready is None and self._call(self._served).status != 200:
            self._empty_since = self._empty_since or now
            if now - self._empty_since < patience:
                raise self._unavailable(f"it has no {path} nor any other, and may be starting")
        elif may_be_new and now - since < min(_LAG_SECONDS, patience):
            raise self._unavailable(f"it has no {path} yet")

    def _says_it_is_ready(self) -> bool | None:
        """Karapace says; other registries have no such page."""
        health = self._call("_health").body
        status = health.get("status", health) if type(health) is dict else None
        return status.get("schema_registry_ready") if type(status) is dict else None

    def _parse(self, found: dict[str, Any]) -> WriterSchema:
        kind = found.get("schemaType") or "AVRO"
        if kind != "AVRO":
            return WriterSchema(kind)
        try:
            return WriterSchema(kind, self._parse_avro(found, {}, set()))
        except RegistryUnavailable:
            raise
        except Exception as error:  # fastavro has no one class for a schema that it cannot use
            return WriterSchema(f"unreadable Avro ({str(error)[:200]})")

    def _parse_avro(self, found: Any, named: dict[str, Any], seen: set[str]) -> Any:
        for reference in found.get("references") or ():
            path = f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                # A registry keeps a schema while another refers to it, so one not found is waited for.
                self._parse_avro(self._field(self._call(f"{path}?deleted=true"), "schema"), named, seen)
        return parse_schema(found["schema"], named, expand=bool(seen))

    def _field(self, answer: _Answer, name: str | None, kind: type = str) -> dict[str, Any]:
        """The body of a successful answer that has this field."""
        if answer.status != 200:
            hint = ": check the login under kafka.registry" if answer.status in (401, 403) else ""
            raise self._unavailable(f"HTTP {answer.status}, error code {str(answer.code)[:20]}{hint}")
        body: Any = answer.body
        if not (type(body) is dict and type(body.get(name)) is kind if name else type(body) is list):
            raise self._unavailable("its answer is not a registry's")
        return body  # type: ignore[no-any-return]

    def _call(self, path: str, body: dict[str, Any] | None = None) -> _Answer:
        if time.monotonic() < self._resting_until:
            raise RegistryUnavailable(self._failure)
        try:
            try:
                response = urlopen(self._request(path, body), timeout=_TIMEOUT_SECONDS, context=self._tls)
            except HTTPError as error:
                response = error
            with response:
                return _Answer(response.status, _json_or_none(response.read()))
        except (OSError, HTTPException, Unreachable) as error:
            self._empty_since = None  # when it is back it will be starting
            raise self._unavailable(str(getattr(error, "reason", error))) from None

    def _request(self, path: str, body: dict[str, Any] | None) -> Request:
        settings = self._settings
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"{settings.url}/{path}", data, {"Content-Type": _CONTENT_TYPE})
        if self._tokens:
            request.add_unredirected_header("Authorization", f"Bearer {self._tokens.token()}")
            for name, value in self._tokens.extensions().items():
                request.add_header(_EXTENSION_HEADERS.get(name, name), value)
        elif settings.username is not None:
            password = settings.password.get_secret_value() if settings.password else ""
            request.add_unredirected_header("Authorization", basic_login(settings.username, password))
        return request

    def _unavailable(self, cause: str) -> RegistryUnavailable:
        self._resting_until = time.monotonic() + _REST_SECONDS
        self._failure = f"the Schema Registry at {self._settings.url} is unavailable: {cause}"
        return RegistryUnavailable(self._failure)


def _is_unsupported(key: int | str, answer: _Answer) -> bool:
    """Older registries know no GUIDs, and most take an id for a signed number."""
    if answer.code == _NOT_PERMITTED:
        return False
    if isinstance(key, str):
        return answer.status in _NOT_UNDERSTOOD
    return not 0 < key < _JAVA_INTEGERS and answer.status in (*_NOT_UNDERSTOOD, 500)


def _json_or_none(text: bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None
