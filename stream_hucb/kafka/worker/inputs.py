"""The input topics, by what they carry."""

from collections.abc import Mapping


class Inputs:
    def __init__(self, types: Mapping[str, set[str]]) -> None:
        self.types = types
        self.requests = self._carrying("request")
        self.impressions = self._carrying("impression")
        self.clicks = self._carrying("click")
        self.graph = self._carrying("node") | self._carrying("edge")
        self.feedback = self.impressions | self.clicks
        # A topic is held back only if nothing else waits behind: clicks close windows, and so must flow.
        self.held_while_loading = self.requests - self.graph
        self.held_when_full = self.impressions - self.clicks - self.requests - self._carrying("interaction")

    def _carrying(self, name: str) -> frozenset[str]:
        return frozenset(topic for topic, types in self.types.items() if name in types)
