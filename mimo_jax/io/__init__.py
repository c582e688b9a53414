"""Plumbing: files written whole, locks, CSVs, the console, the plots' style and the machine."""
