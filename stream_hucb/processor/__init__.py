"""The state machine: `handle` reads the state and makes journal entries, and `apply` alone writes it."""

from stream_hucb.processor.processor import Processor

__all__ = ["Processor"]
