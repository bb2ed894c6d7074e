"""HUCB and C3-UCB, as their papers have them."""
