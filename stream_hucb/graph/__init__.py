"""The typed graph, and the similarities that meta-paths induce on it."""
