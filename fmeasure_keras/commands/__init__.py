"""The commands that read and write files: `select`, `score` and `predict`."""
