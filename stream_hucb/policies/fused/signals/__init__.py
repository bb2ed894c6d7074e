"""The signals: each file measures one kind of evidence about a visitor and an item, in named columns.

To add one, write a file like `visit.py` and name it in SIGNALS.
Counts enter as logarithms, scaled to about ±1.
"""

from importlib import import_module

from stream_hucb.policies.fused.columns import Signal

SIGNALS = [
    "baseline",
    "visit",
    "trend",
    "response",
    "repeats",
    "sequence",
    "audience",
    "circles",
    "attributes",
    "features",
    "vectors",
]


def load_signals() -> dict[str, Signal]:
    return {name: import_module(f"{__name__}.{name}").SIGNAL for name in SIGNALS}
