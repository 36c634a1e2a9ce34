"""Simulate codon alignments."""
