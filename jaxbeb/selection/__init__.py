"""Tests of positive selection with codon models."""
