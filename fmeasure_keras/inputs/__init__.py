"""Kinds of input: for each, its backbone, its batches, and how it is read and served."""
