"""Images as uint8 arrays: downloads, tfds builders, and splits."""
