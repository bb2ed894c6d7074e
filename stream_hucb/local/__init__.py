"""The host of `serve`: one process, with its journal in SQLite and its snapshots beside it."""
