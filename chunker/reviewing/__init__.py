"""Answers for a person to check."""
