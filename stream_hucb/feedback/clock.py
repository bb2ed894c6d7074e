"""What time it is, and how far feedback is known to be complete."""

import msgspec

from stream_hucb.storage.entries import Progressed


class Clock(msgspec.Struct):
    """Epoch milliseconds; -1 until first moved. Embedded, the three times are one."""

    now: int = -1
    clicks_complete: int = -1
    impressions_complete: int = -1
    partitions: dict[str, int] = {}

    def tick(self, time: int) -> None:
        if time > self.now:
            self.now = self.clicks_complete = self.impressions_complete = time

    def progress(self, entry: Progressed) -> None:
        for partition in entry.complete:
            self.partitions[partition] = max(self.partitions.get(partition, -1), entry.time)
        self.now = max(self.now, entry.time)
        self.clicks_complete = max(self.clicks_complete, self._slowest(entry.clicks, entry.time))
        self.impressions_complete = max(
            self.impressions_complete, self._slowest(entry.impressions, entry.time)
        )

    def _slowest(self, partitions: tuple[str, ...], listed_at: int) -> int:
        # A partition added after the list was made is not in it, so the list says nothing of later times.
        return min([listed_at, *(self.partitions.get(partition, -1) for partition in partitions)])
