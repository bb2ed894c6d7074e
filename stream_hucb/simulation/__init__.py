"""Closed-loop experiments: simulated users ask, a policy decides, and it learns from their clicks."""
