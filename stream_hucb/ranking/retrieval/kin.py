"""Votes for what the visitor's kin did."""

from stream_hucb.activity.kin import poll_kin
from stream_hucb.kernels.jit import entry_point
from stream_hucb.ranking.retrieval.basket import Basket, Sources, vote

_WEIGHT = 2.0


@entry_point
def vote_by_kin(sources: Sources, basket: Basket, visitor: int) -> None:
    trail, votes, total = sources.activity.trail, poll_kin(sources.activity, visitor), 1e-9
    for weight in trail.kin_votes[:votes]:
        total += weight
    for place in range(votes):
        vote(basket, trail.kin_items[place], _WEIGHT / total * trail.kin_votes[place])
