"""Alignments, trees and genetic codes as arrays, and what all settings and notices share. No JAX."""
