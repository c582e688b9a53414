"""A module for each command. Only this package and `main` change the process's settings."""
