"""One logistic C3-UCB for everyone, whose context is the evidence that each meta-path gives."""

from stream_hucb.policies.fused.policy import Fused

__all__ = ["Fused"]
