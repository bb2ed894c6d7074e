"""The console: a page and its scripts, served as they are. It gets all of its data from `/v1`."""

from importlib.resources import files
from pathlib import PurePath

from starlette.requests import Request
from starlette.responses import Response

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Nothing from elsewhere, nothing inline, and no text made into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}

# By the path at which each is served.
FILES = {
    "/" if each.name == "page.html" else f"/console/{each.name}": each
    for each in files(__name__).iterdir()
    if PurePath(each.name).suffix in _MEDIA_TYPES
}


async def console_file(request: Request) -> Response:
    file = FILES[request.scope["path"]]
    return Response(file.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[PurePath(file.name).suffix])
