"""From a request to its slates: retrieve, filter, score, adjust, draw. Start at decide.py."""
