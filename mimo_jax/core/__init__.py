"""The training step and its parts: pure functions that know no files and no config."""
