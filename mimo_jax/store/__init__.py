"""The run folder and its format, which docs/reference.md describes."""
