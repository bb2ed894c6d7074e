"""From a slate whose window has closed to the policy's lesson: the slots that were looked at, by row."""

from collections.abc import Sequence

import numpy as np

from stream_hucb.activity.shows import count_taught, weigh_lesson
from stream_hucb.graph.index import DELETED
from stream_hucb.policies.base import ANONYMOUS, NEW_USER, Lesson, Policy, Query, context_of, give_features
from stream_hucb.processor.learners import BUNDLE
from stream_hucb.processor.model import Model
from stream_hucb.ranking.draw import Slates
from stream_hucb.storage.entries import Closed, Details, unpack_details


def take_notes(model: Model, slate: Closed) -> bytes:
    """The policy's notes on another system's slate, which has just been shown."""
    rows = model.graph.items.find_all(slate.items)[0]
    query = Query(model.sessions.find(slate.user_id, slate.session_id)[0], np.maximum(rows, -1), model.now)
    query.asked_at = slate.timestamp
    if slate.contextual and (features := unpack_details(slate.details).item_features):
        give_features(query, model.graph, slate.items, features)
    return model.policy.notes_on(query) if len(model.policies) == 1 else model.learners.bundle(query)


def learn(model: Model, slate: Closed) -> None:
    policy, notes, chose = model.policy, slate.notes, True
    others: Sequence[tuple[Policy, bytes, bool]] = ()
    if slate.variant is not None or len(model.policies) > 1 or (slate.votes is None and BUNDLE in notes):
        (policy, notes, chose), *others = model.learners.shares_of(slate)
    lesson = _lesson_of(model, slate, policy, notes, chose)
    if lesson is None:
        return
    activity, items, rewards = model.activity.arrays, lesson.items, lesson.rewards
    slots = range(len(items))
    lesson.says = says = [weigh_lesson(activity, lesson.user, items[slot], rewards[slot]) for slot in slots]
    policy.learn(lesson)
    for policy, notes, chose in others:
        if (same := _lesson_of(model, slate, policy, notes, chose)) is not None:
            same.says = says
            policy.learn(same)
    for slot in slots:
        count_taught(activity, items[slot], rewards[slot], says[slot], lesson.time)


def _lesson_of(model: Model, slate: Closed, policy: Policy, notes: bytes, chose: bool) -> Lesson | None:
    if slate.user_id is not None:
        if (user := model.visitor_row(slate.user_id, None)) == DELETED:
            return None
    elif (user := model.sessions.find(None, slate.session_id)[0]) == NEW_USER:
        user = ANONYMOUS  # the session has logged in or expired since
    items = [model.item_row(item_id) for item_id in slate.items]
    lesson = Lesson(user, items, slate.rewards, slate.positions, max(model.clock, 0), slate.timestamp)
    lesson.notes = notes
    if slate.contextual or slate.surface is not None:
        details = unpack_details(slate.details)
        lesson.context = context_of(details.context, slate.surface)
        if details.item_features:
            give_features(lesson, model.graph, slate.items, details.item_features)
    if policy.rankers > 1 and any(slate.rewards):
        _add_votes(model, policy, lesson, slate, chose)
    looked_at = _looked_at(model, slate.rewards) if len(items) > 1 else 1
    if looked_at < len(items) or DELETED in items:
        _keep_slots(lesson, [slot for slot in range(looked_at) if items[slot] != DELETED])
    return lesson


def _looked_at(model: Model, rewards: tuple[float, ...]) -> int:
    """In a cascade: down to the first failure if all must succeed; else down to the last click, or all."""
    if model.config.feedback.click_model != "cascade":
        return len(rewards)
    if model.config.policy.objective == "conjunctive":
        return next((slot + 1 for slot, reward in enumerate(rewards) if reward <= 0), len(rewards))
    return max((slot + 1 for slot, reward in enumerate(rewards) if reward), default=len(rewards))


def _add_votes(model: Model, policy: Policy, lesson: Lesson, slate: Closed, chose: bool) -> None:
    lesson.probabilities = slate.probabilities or slate.marginal_probabilities or ()
    # The rankers are others if the meta-paths have changed since.
    if chose and slate.votes is not None and len(slate.votes) == policy.rankers * len(slate.items):
        lesson.votes = slate.votes
    elif lesson.probabilities:
        details = unpack_details(slate.details)
        details.candidates = details.eligible or details.candidates
        if details.candidates:
            lesson.votes = _votes_now(model, policy, lesson, slate.items, details)


def _votes_now(
    model: Model, policy: Policy, lesson: Lesson, shown: tuple[str, ...], details: Details
) -> tuple[float, ...]:
    """For another system's slate: what each ranker would choose, as things stand."""
    items, excluded = model.graph.items, set(details.exclude or ())
    offered = [
        name for name in details.candidates or () if name not in excluded and items.find(name) != DELETED
    ]
    names = list(dict.fromkeys([*shown, *offered]))
    query = Query(lesson.user, items.find_all(names)[0], lesson.time, lesson.context)
    if details.item_features:
        give_features(query, model.graph, names, details.item_features)
    return Slates(names, *policy.checked_score(query), 0.0).votes_for(shown)


def _keep_slots(lesson: Lesson, kept: list[int]) -> None:
    slots = len(lesson.items)
    rankers, note_bytes = len(lesson.votes) // slots, len(lesson.notes) // slots
    lesson.items = [lesson.items[slot] for slot in kept]
    lesson.rewards = tuple([lesson.rewards[slot] for slot in kept])
    lesson.positions = tuple([lesson.positions[slot] for slot in kept])
    lesson.notes = b"".join([lesson.notes[slot * note_bytes : (slot + 1) * note_bytes] for slot in kept])
    if len(lesson.features):
        lesson.features, lesson.lengths = lesson.features[kept], lesson.lengths[kept]
    if lesson.votes:
        lesson.probabilities = tuple(lesson.probabilities[slot] for slot in kept)
        lesson.votes = tuple(vote for slot in kept for vote in lesson.votes[slot * rankers :][:rankers])
