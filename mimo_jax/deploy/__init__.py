"""A trained run put to use: predictions in Python, in a CSV, or from an exported file."""
