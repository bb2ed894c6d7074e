"""Settings of the Kafka worker."""

from stream_hucb.config.base import Section


class KafkaSettings(Section):
    bootstrap_servers: str | list[str] = "localhost:9092"
    prefix: str = "stream-hucb"
