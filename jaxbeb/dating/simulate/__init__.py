"""Simulate dated alignments."""
