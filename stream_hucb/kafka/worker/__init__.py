"""The worker: `lifecycle.py` connects and reconnects, and `loop.py` is what it does while connected."""
