"""Tracing predictions back to bytes, neurons and weights."""
