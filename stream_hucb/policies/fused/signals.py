"""The columns of the evidence table: what each measures, and what is believed of it before any feedback.

The general columns come first, then a block for each user-centric path (a circle of similar users), then a
block for each arm-centric path, which ends with that path's view of each circle.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stream_hucb.config.meta_paths import MetaPath

(
    BIAS,
    POSITION,  # known only in a lesson; a score is for the top slot
    AUDIENCE,  # how many others clicked the item
    SHOWS,
    NOVELTY,
    RATE,  # its reward over an average item's
    SKIPPED,  # by this user, before
    CLICKED,
    AFFINITY,  # the user's mean surprise on it
    CO_CLICKS,  # how much its clickers share the user's clicks
    CO_CLICK_RATE,  # the same, per clicker
    FEATURE_CLICKS,
    FEATURE_SURPRISES,
    GENERAL_COLUMNS,
) = range(14)
CIRCLE_CLICKS, CIRCLE_FEATURES, CIRCLE_COLUMNS = range(3)
(
    DEGREE,
    BARE,  # it has no attributes
    APPEAL,  # their overlap with everyone's clicks
    SHARE,  # their overlap with the user's clicks, by TF-IDF
    LIFT,  # the user's overlap over everyone's
    RARE,  # the user's overlap, by inverse frequency
    SURPRISE,  # their overlap with the user's shows, by surprise
    NICHE,  # how rare they are
    ECHO,  # LIFT × CO_CLICKS, which often say the same thing twice
    PATH_COLUMNS,
) = range(10)
# SHARE and RARE, for a circle's clicks.
SEEN_SHARE, SEEN_RARE, SEEN_COLUMNS = range(3)

# Reasons that are not one of the configured meta-paths.
BASELINE, POPULARITY, REPEATS, FEATURES = "baseline", "popularity", "repeats", "features"
CO_CLICK_PATH = "user>item>user>item"


class Signal(NamedTuple):
    name: str
    # What its share of a score is credited to, evenly.
    reasons: tuple[str, ...]
    # Its weight's prior: the mean and the standard deviation.
    mean: float = 0.0
    spread: float = 0.35


def list_signals(paths: Sequence[MetaPath]) -> list[Signal]:
    circles = [path.name for path in paths if path.user_centric]
    signals = [
        Signal("bias", (BASELINE,), -3.0, 2.0),
        Signal("position", (BASELINE,)),
        Signal("audience", (POPULARITY,), 0.15, 0.15),
        Signal("shows", (POPULARITY,), 0.0, 0.15),
        Signal("novelty", (POPULARITY,)),
        Signal("rate", (POPULARITY,), 0.1),
        Signal("skipped", (REPEATS,), -0.5, 2.0),
        Signal("clicked", (REPEATS,), 0.0, 2.0),
        Signal("affinity", (REPEATS,), 0.5),
        Signal("co-clicks", (CO_CLICK_PATH,), 0.4),
        Signal("co-click rate", (CO_CLICK_PATH,), 0.1),
        Signal("feature clicks", (FEATURES,), 0.3),
        Signal("feature surprises", (FEATURES,), 0.3),
    ]
    for circle in circles:
        signals += [Signal("circle clicks", (circle,), 0.5), Signal("circle features", (circle,), 0.1)]
    for path in (path.name for path in paths if not path.user_centric):
        signals += [
            Signal("degree", (path,), 0.1, 0.2),
            Signal("bare", (path,)),
            # Wide, so that the attributes which were shown first do not keep their lead for long.
            Signal("appeal", (path,), 0.0, 1.0),
            Signal("share", (path,), 0.3),
            Signal("lift", (path,), 0.3),
            Signal("rare", (path,), 0.2),
            Signal("surprise", (path,), 0.3),
            Signal("niche", (path,)),
            Signal("echo", (path,), 0.0, 0.2),
        ]
        for circle in circles:
            signals += [
                Signal("circle share", (path, circle), 0.1),
                Signal("circle rare", (path, circle), 0.1),
            ]
    return signals
