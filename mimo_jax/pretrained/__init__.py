"""Pretrained networks from Hugging Face or a folder, read without PyTorch, pickle or their code."""
