"""What works on a journal wherever it is kept: export, audit, and snapshots taken in the background."""
