"""The servers that `serve` is timed beside, on the same uvicorn with the same settings.

python -m benchmarks.http_peers [DATA]    Vowpal Wabbit behind FastAPI or, without DATA, an empty handler
"""

import gc
import sys
from pathlib import Path

from stream_hucb.config.http import HttpSettings
from stream_hucb.serving.replies import send_json
from stream_hucb.serving.server import bind, server_for, url_of


async def empty(scope, receive, send):
    await receive()
    await send_json(send, b"{}")


def vowpal_behind_fastapi(data):
    """It stores nothing, and learns from a round as soon as the feedback comes."""
    from fastapi import FastAPI
    from pydantic import BaseModel

    from benchmarks.vowpal import Vowpal
    from stream_hucb.simulation.public_data import load_dataset

    class Request(BaseModel):
        request_id: str
        user_id: str
        candidates: list[str]
        k: int = 1

    class Decision(BaseModel):
        request_id: str
        items: list[str]

    class Event(BaseModel):
        type: str
        request_id: str
        items: list[str] = []
        item_id: str | None = None

    app, vowpal, asked = FastAPI(), Vowpal(load_dataset("lastfm", data)), {}

    @app.post("/v1/recommend")
    async def recommend(request: Request) -> Decision:
        asked[request.request_id] = request
        return Decision(request_id=request.request_id, items=vowpal.choose(request))

    @app.post("/v1/events")
    async def events(events: list[Event]) -> dict[str, int]:
        impression, clicked = events[0], {click.item_id for click in events[1:]}
        rewards = [float(item in clicked) for item in impression.items]
        vowpal.teach(asked.pop(impression.request_id), impression.items, rewards)
        return {"accepted": len(events)}

    return app


if __name__ == "__main__":
    app = vowpal_behind_fastapi(Path(sys.argv[1])) if sys.argv[1:] else empty
    gc.freeze()
    listener = bind(HttpSettings(port=0))
    listener.listen()
    print(f"Listening on {url_of(listener)}", flush=True)
    server_for(app).run([listener])
