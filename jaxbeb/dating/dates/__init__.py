"""Read sampling dates, from tables and from names."""
