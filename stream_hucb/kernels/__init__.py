"""What the hot loops are made with: compilation, vector instructions, hashing and growing arrays."""
