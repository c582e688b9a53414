"""Flax trunks, and the stems and heads that turn one into an ensemble."""
