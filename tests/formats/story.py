"""A small deployment with all that must survive an upgrade, and the facts that a user could see of it.

It uses only what the first release had, so that every release can write its samples from it.
"""

import numpy as np

from tests.driver import PATHS, click, edge, impression, node, processor, request, tick

USERS, ITEMS = [f"u{n}" for n in range(6)], [f"i{n}" for n in range(16)]
ERASED, END = "u5", 5000
# These have a click in an open window.
CLICKING = {"u0": "i15", "newcomer": "novelty"}
CUSTOM = "examples.custom_policy.segments:RateByDevice"


def blank(kind):
    settings = {"catalogue": {"exclude_clicked": True, "max_shows": 3}, "graph": {"history": 3}}
    paths = [*PATHS, "user>item>user>item"] if kind == "fused" else PATHS
    custom = {"custom": CUSTOM} if kind == "custom" else {}
    return processor(kind, settings=settings, meta_paths=paths, feature_dimensions=2, **custom)


def events(played):
    """Each must be applied before the next is asked for."""
    rng = np.random.default_rng(0)
    for number, item in enumerate(ITEMS):
        yield node(f"item:{item}", features=rng.normal(size=2).tolist())
        yield edge(f"item:{item}", f"tag:t{number % 5}", weight=1 + number % 2)
    for number, user in enumerate(USERS):
        yield edge(f"user:{user}", f"user:{USERS[number // 2]}")
        yield edge(f"user:{user}", f"item:i{number}", number, weight=2)
    for number in range(42):
        user, now = USERS[number % 6], 100 * (number + 1)
        yield tick(now)
        offered = rng.permutation(ITEMS[:15])[:4].tolist()
        asked = request(number, user, now, candidates=offered, k=2, context={"device": "phone"})
        shown = played.choose(asked).items
        yield asked
        yield impression(number, shown, now)
        yield from (click(number, item, now + 1) for item in shown if rng.random() < 0.3)
    yield tick(END - 100)
    yield edge("user:u1", "item:i1", END - 50, deleted=True)
    yield node(f"user:{ERASED}", END - 50, deleted=True)
    yield node("item:i14", END - 50, deleted=True)
    yield tick(END)
    yield request("ours", "u0", END, candidates=["i15"])
    yield from (impression("ours", ["i15"], END), click("ours", "i15", END + 1))
    yield impression("theirs", ["i2", "novelty"], END, user_id="newcomer", probabilities=[0.5, 0.25])
    yield click("theirs", "novelty", END + 1)
    yield request("unshown", "u2", END, candidates=["i15"])
    yield click("early", "i15", END)


def observe(played):
    """It changes the state."""

    def scores(user):
        asked = request("probe", user, END, candidates=[*ITEMS, "novelty"], k=20, context={"device": "phone"})
        decision = played.choose(asked)
        return dict(zip(decision.items, decision.scores, strict=True))

    users = [*USERS, "newcomer"]
    facts = {
        "position": played.position,
        "counts": dict(played.counts),
        "histories": {user: [act.item_id for act in played.history(user)] for user in users},
        "scores": {user or "": scores(user) for user in [*users, None]},
        "path_weights": played.path_weights("u3"),
        "friends": played.graph.neighbours("user", "u1"),
        "alike": played.graph.neighbours("item", "i4")[PATHS[1]],
    }
    outputs = played.process(
        [
            impression("unshown", ["i15"], END + 2),
            impression("early", ["i15"], END + 2, user_id="u3"),
            impression("erased", ["i0"], END + 2, user_id=ERASED),
        ]
    )
    facts["rejected"] = [output.reason for output in outputs]
    fields = {"request_id", "user_id", "items", "rewards", "probabilities"}
    facts["open"] = [outcome.model_dump(include=fields) for outcome in played.flush()]
    facts["left_after_more_shows"] = []
    for turn in range(2):
        played.process(impression(f"{turn} {user}", ITEMS, END + 3, user_id=user) for user in users)
        facts["left_after_more_shows"].append({user: sorted(scores(user)) for user in users})
    return facts
