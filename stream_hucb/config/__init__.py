"""Settings: one model for Python, TOML and the environment."""

from stream_hucb.config.loading import load_config
from stream_hucb.config.root import Config

__all__ = ["Config", "load_config"]
