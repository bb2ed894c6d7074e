"""Logs in every format, as one stream of events in order of time."""
