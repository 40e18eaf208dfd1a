"""Learns from labels which windows are worth reading, and judges what it learned."""
