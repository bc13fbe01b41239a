"""A run's folder, which is written whole or not at all."""
