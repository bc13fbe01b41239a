"""Judging rules against each other: tasks, folds, resamples and standings."""
