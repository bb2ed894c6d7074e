"""Kafka and the Schema Registry as we use them: clients, topics, transactions and the bytes of records."""
