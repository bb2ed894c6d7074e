"""Who may call: the holder of the key, and never a web page of another site.

A browser lets any page send a form or plain text to any address, so the content type proves nothing. But it
says where the page came from, in `Origin` and `Sec-Fetch-Site`, and programs send neither. A page can also
have its own DNS name point here, which makes it our origin. That name then stands in `Host`, so a caller
without the key must ask for us by IP address or as localhost.
"""

from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from stream_hucb.config.http import HttpSettings
from stream_hucb.serving.replies import Refusal

_OTHER_SITES = (b"cross-site", b"same-site")


class Guard:
    def __init__(self, settings: HttpSettings) -> None:
        self._key = None if settings.key is None else settings.key.get_secret_value().encode()

    def check(self, path: str, headers: Mapping[bytes, bytes]) -> None:
        """Raises a `Refusal` unless the call may go on."""
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        in_api = path.startswith("/v1")
        has_data = in_api or path == "/metrics"
        if (origin is not None and origin.partition(b"://")[2] != host) or (
            has_data and headers.get(b"sec-fetch-site") in _OTHER_SITES
        ):
            raise Refusal(403, "other_origin", "A page of another origin may not call this API.")
        if self._key is None:
            if not _needs_no_dns(host):
                raise Refusal(403, "other_host", "Call 127.0.0.1 or localhost. Other names need http.key.")
        elif has_data and not _bears(headers, self._key) and (in_api or not _needs_no_dns(host)):
            raise Refusal(401, "unauthorized", "Send the key in the header 'Authorization: Bearer KEY'.")


def _bears(headers: Mapping[bytes, bytes], key: bytes) -> bool:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    return compare_digest(given.strip(), key) and scheme.lower() == b"bearer"


@lru_cache(maxsize=16)
def _needs_no_dns(host: bytes) -> bool:
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
        if name != "localhost":
            ip_address(name)
    except ValueError:
        return False
    return True
