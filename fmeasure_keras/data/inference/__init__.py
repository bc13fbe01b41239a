"""The only place that decides what the columns of a table are."""
