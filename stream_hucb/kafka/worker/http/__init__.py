"""The HTTP API of a worker: answers from its own state, and Kafka behind them."""
