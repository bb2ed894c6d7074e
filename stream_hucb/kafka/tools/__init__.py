"""What the commands `check`, `send` and `traffic` do on a cluster."""
