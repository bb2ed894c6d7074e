"""What each user has had enough of. It counts from the moment of a click or a show, not from learning."""

from collections.abc import Mapping
from typing import Any

from stream_hucb.config import Config
from stream_hucb.feedback.joining import Round as Window

_MOST_ITEMS_PER_USER = 10_000


class Seen:
    def __init__(self, config: Config) -> None:
        settings = config.catalogue
        self.enabled = settings.exclude_clicked or settings.max_shows is not None
        # User to items, oldest first; true if by shows, which deleting a user–item edge does not undo.
        self.blocked: dict[str, dict[str, bool]] = {}
        self._shows: dict[str, dict[str, int]] = {}
        self._settings = settings
        self._shown_on_decision = config.feedback.shown_on == "decision"

    def note_shown(self, window: Window) -> None:
        """The window has just opened, or has one more impression."""
        user_id, most = window.visitor()[0], self._settings.max_shows
        if user_id is not None and most is not None:
            sources = [shown.items for shown in window.shown]
            if self._shown_on_decision and window.decided is not None:
                sources.insert(0, window.decided.items)
            earlier = {item for items in sources[:-1] for item in items}
            for item in dict.fromkeys(sources[-1]):
                if item not in earlier:
                    self._count_show(user_id, item, most)
        self.note_clicks(window)

    def _count_show(self, user_id: str, item: str, most: int) -> None:
        shows = self._shows.setdefault(user_id, {})
        count = shows.pop(item, 0) + 1
        if count >= most:
            _remember(self.blocked.setdefault(user_id, {}), item, True)
        else:
            _remember(shows, item, count)

    def note_clicks(self, window: Window) -> None:
        if (user_id := window.visitor()[0]) is not None:
            for click in window.clicks:
                self.note_edge(user_id, click.item_id, deleted=False)

    def note_edge(self, user_id: str, item: str, deleted: bool) -> None:
        if not self._settings.exclude_clicked:
            return
        blocked = self.blocked.setdefault(user_id, {})
        if not blocked.get(item):
            blocked.pop(item, None)
            if not deleted:
                _remember(blocked, item, False)

    def forget(self, user_id: str) -> None:
        self.blocked.pop(user_id, None)
        self._shows.pop(user_id, None)

    def state(self) -> dict[str, Any]:
        return {"blocked": self.blocked, "shows": self._shows}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.blocked, self._shows = state["blocked"], state["shows"]


def _remember(items: dict[str, Any], item: str, value: Any) -> None:
    items[item] = value
    if len(items) > _MOST_ITEMS_PER_USER:
        del items[next(iter(items))]
