"""The choices that a person makes about a scenario."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stream_hucb.config import Config
from stream_hucb.errors import UserError
from stream_hucb.simulation.dataset import Dataset
from stream_hucb.simulation.embedded import is_given
from stream_hucb.simulation.pools import Pool
from stream_hucb.simulation.public_data import load_dataset


@dataclass(frozen=True)
class Options:
    """Each field but the first is the command-line option of its name."""

    config: Config
    policy: Sequence[str] = ()
    rounds: int | None = None
    data: Path | None = None
    likes: Path | None = None
    graph: Sequence[str] = ()
    min_rating: float | None = None
    pool: Pool | None = None
    slots: int | None = None
    no_features: bool = False
    useless_paths: int = 0
    as_printed: bool = False

    def policies(self, *usual: str) -> list[str]:
        """Those named on the command line; else the one in the settings; else the usual ones."""
        configured = [self.config.policy.kind] if is_given(self.config, "policy.kind") else usual
        return list(dict.fromkeys(self.policy or configured))

    def public_dataset(self, name: str, disliked_items: bool = False) -> Dataset:
        if self.data is None:
            raise UserError(
                f"give --data, the folder of the {name} files; docs/clicks.md says where to get them"
            )
        return load_dataset(name, self.data, disliked_items)
