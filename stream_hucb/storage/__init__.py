"""What is stored: journal entries, the snapshot file, and the migrations from earlier formats."""
