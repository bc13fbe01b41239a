"""Plumbing that every tier uses."""
