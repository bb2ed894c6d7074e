"""Reading the files that users have: tables, and files of events."""
