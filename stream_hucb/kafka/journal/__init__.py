"""A deployment's state in Kafka: the journal topic, the snapshot topic, and copies rebuilt from the two."""
