"""Experiments: who is in which variant, what each has earned, and what can be said of the difference."""
