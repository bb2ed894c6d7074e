"""What both hosts show to the outside: the HTTP API, the console, metrics and logs."""
