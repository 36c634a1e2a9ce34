"""Checks that a significant test is not an artefact."""
