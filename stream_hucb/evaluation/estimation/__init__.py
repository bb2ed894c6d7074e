"""From weighted rounds to estimates with intervals. Arrays in, numbers out."""
