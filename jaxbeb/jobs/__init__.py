"""Run any analysis from a config file, alone or as a sweep."""
