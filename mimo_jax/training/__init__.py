"""One run from its start, or its last checkpoint, to its last step."""
