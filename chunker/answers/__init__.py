"""Turning readings into answers."""
