"""Several classifiers inside one network, and whether they stay calibrated."""

__version__ = "0.1.0"
