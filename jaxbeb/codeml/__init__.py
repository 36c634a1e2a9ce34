"""A stand-in for codeml: its control files, its conventions and its output files."""
