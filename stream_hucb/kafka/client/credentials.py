"""Certificates and bearer tokens, for brokers and for the Schema Registry."""

import base64
import json
import ssl
import time
from http.client import HTTPException
from importlib import import_module
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_hucb.config.kafka import Credentials, OAuthSettings
from stream_hucb.errors import UserError
from stream_hucb.kafka.client.faults import Unreachable

_TIMEOUT_SECONDS = 3
_RENEW_AFTER_SHARE = 0.75
_ASSUMED_LIFE_SECONDS = 60


def tls_context(credentials: Credentials, section: str) -> ssl.SSLContext:
    """A context that trusts `ca_file`, or else the system's authorities, and shows `cert_file`."""
    what = f"ca_file {credentials.ca_file}"
    try:
        context = ssl.create_default_context(cafile=credentials.ca_file)
        what = f"cert_file {credentials.cert_file} with its key_file and key_password"
        if credentials.cert_file:
            # An empty password, because with none OpenSSL would ask for one at the terminal.
            password = credentials.key_password.get_secret_value() if credentials.key_password else ""
            context.load_cert_chain(credentials.cert_file, credentials.key_file, password)
    except OSError as error:
        raise UserError(f"{section}: cannot load {what} as PEM: {error}") from None
    return context


def basic_login(name: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}"


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Keeps a token, and fetches the next before it expires."""

    def __init__(self, settings: OAuthSettings, section: str) -> None:
        self._settings, self._section = settings, f"{section}.oauth"
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def token(self) -> str:
        if time.time() >= self._renew_at:
            try:
                token, seconds = self._fetch()
            except Unreachable:
                if time.time() < self._expires_at:
                    return self._token
                raise
            # It goes into a header, whose errors would quote it.
            if not (token.isascii() and token.isprintable() and token):
                raise UserError(f"{self._section}: the token is empty, or is not one line of text")
            self._token, self._expires_at = token, time.time() + seconds
            self._renew_at = time.time() + seconds * _RENEW_AFTER_SHARE
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._settings.extensions

    def _fetch(self) -> tuple[str, float]:
        """A token, and for how many seconds it holds."""
        settings = self._settings
        if settings.token:
            return settings.token.get_secret_value().strip(), 0
        if settings.token_file:
            try:
                return settings.token_file.read_text("utf-8-sig", "replace").strip(), 0
            except OSError as error:
                raise Unreachable(f"{self._section}.token_file: {error}") from None
        return self._from_aws() if settings.aws_region else self._from_issuer()

    def _from_aws(self) -> tuple[str, float]:
        try:
            signer = import_module("aws_msk_iam_sasl_signer").MSKAuthTokenProvider
        except ImportError:
            raise UserError(
                f"{self._section}.aws_region: pip install aws-msk-iam-sasl-signer-python"
            ) from None
        try:
            token, expires_ms = signer.generate_auth_token(self._settings.aws_region)
        except Exception as error:  # botocore has no one class for missing credentials
            raise Unreachable(f"{self._section}: AWS gave no token ({error})") from None
        return token, expires_ms / 1000 - time.time()

    def _from_issuer(self) -> tuple[str, float]:
        """OAuth's client credentials grant."""
        settings = self._settings
        form = {"grant_type": "client_credentials"} | ({"scope": settings.scope} if settings.scope else {})
        request = Request(settings.token_url or "", urlencode(form).encode(), {"Accept": "application/json"})
        secret = settings.client_secret.get_secret_value() if settings.client_secret else ""
        login = basic_login(quote_plus(settings.client_id or ""), quote_plus(secret))
        request.add_unredirected_header("Authorization", login)
        try:
            with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                answer = json.load(response)
            return str(answer["access_token"]), float(answer.get("expires_in") or _ASSUMED_LIFE_SECONDS)
        except HTTPError as error:
            error.close()
            cause = f"HTTP {error.code}: check client_id, client_secret and scope"
        except (OSError, HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        except LookupError, TypeError, ValueError:
            cause = "its answer has none"
        raise Unreachable(f"{self._section}: {settings.token_url} gave no token ({cause})")


_SHARED: dict[str, Tokens] = {}


def tokens(settings: OAuthSettings, section: str) -> Tokens:
    """One for all the clients with these settings, since issuers limit how often they are asked."""
    secrets = [each and each.get_secret_value() for each in (settings.token, settings.client_secret)]
    return _SHARED.setdefault(repr((section, settings, secrets)), Tokens(settings, section))
