"""Finds undated edges that were made from the log's own clicks, and would tell a policy its future."""

from stream_hucb.config.meta_paths import ITEM, USER
from stream_hucb.errors import UserError
from stream_hucb.events import Edge
from stream_hucb.feedback import Closed

# No earlier history foretells clicks this well.
_ENOUGH_PAIRS, _TELLING_SHARE = 20, 0.9


class Hindsight:
    def __init__(self) -> None:
        self.pairs: set[tuple[str | None, str]] = set()
        # For those pairs that were shown: whether any of the shows was clicked.
        self._clicked: dict[tuple[str | None, str], bool] = {}
        self._other_slots = self._other_clicks = 0

    def note_edge(self, edge: Edge) -> None:
        ends = {edge.source_type: edge.source_id, edge.target_type: edge.target_id}
        if ends.keys() == {USER, ITEM} and not edge.deleted:
            self.pairs.add((ends[USER], ends[ITEM]))

    def note_slate(self, user_id: str | None, slate: Closed) -> None:
        for item, reward in zip(slate.items, slate.rewards, strict=True):
            if (pair := (user_id, item)) in self.pairs:
                self._clicked[pair] = self._clicked.get(pair, False) or reward > 0
            else:
                self._other_slots += 1
                self._other_clicks += reward > 0

    def refuse(self) -> None:
        """Raises UserError if the edges give the clicks away."""
        shown, clicked = len(self._clicked), sum(self._clicked.values())
        stand_out = 2 * self._other_clicks < self._other_slots
        if stand_out and shown >= _ENOUGH_PAIRS and clicked >= _TELLING_SHARE * shown:
            raise UserError(
                f"Edges with no timestamp foretell this log's clicks: of {shown:,} such pairs of user and "
                f"item that it shows, {clicked:,} are clicked. Give each edge the time at which it arose, "
                "or leave out those that were made from these clicks."
            )
