"""What format 1's policies had learned. Their counts of shows and rewards go to the items' statistics."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_hucb.config.meta_paths import parse_meta_path

_GENERAL = "bias position audience shows novelty rate skipped had_it affinity co_clicks co_click_rate"
_FEATURES = "feature_clicks feature_surprises"
_PER_PATH = "degree bare appeal share lift rare surprise niche echo"


def policy_from_format_1(old: Mapping[str, Any], settings: Mapping[str, Any]) -> Mapping[str, Any]:
    match settings["kind"]:
        case "fused":
            return _fused(old, settings)
        case "c3ucb":
            return {"model": old["model"], "profiles": old["profiles"]}
        case "popularity":
            return {}
    return old


def _fused(old: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Its columns were known by position."""
    paths = [parse_meta_path(text) for text in settings["meta_paths"]]
    circles, arms = ([path.name for path in paths if path.user_centric == side] for side in (True, False))
    columns = f"{_GENERAL} {_FEATURES}".split()
    columns += [f"{name} {circle}" for circle in circles for name in ("circle_clicks", "circle_features")]
    for arm in arms:
        columns += [f"{name} {arm}" for name in _PER_PATH.split()]
        columns += [
            f"{name} {arm} {circle}" for circle in circles for name in ("circle_share", "circle_rare")
        ]
    model, effects = old["model"]["arrays"], old["effects"]["arrays"]
    learner = {
        "columns": columns,
        "spreads": model["spreads"],
        "prior_mean": model["prior_mean"],
        "covariance": model["block"][:-1],
        "mean": model["block"][-1],
        "reward_scale": model["reward_scale"],
    }
    arrays = {
        "totals": effects["totals"][[0, 3, 2]],
        "items": np.pad(effects["items"][:, :2], ((0, 0), (0, 4))),
        "attributes": effects["attributes"],
        "slopes": effects["slopes"],
        "columns": np.zeros((settings["feature_dimensions"], 5)),
    }
    return {
        "forgot_at": old["forgot_at"],
        "paths": arms,
        "learner": learner,
        "effects": {"rows": old["effects"]["rows"], "arrays": arrays},
        "pairs": old["pairs"],
    }
