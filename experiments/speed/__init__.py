"""Speed and memory beside PyTorch: `python -m experiments.speed`."""
