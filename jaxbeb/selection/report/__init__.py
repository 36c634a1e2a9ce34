"""The summary, tables and page of one gene's results. No JAX."""
