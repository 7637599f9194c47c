"""Lets the training scripts share saving.py."""
