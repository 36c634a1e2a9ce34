"""The output folder, and the tables, figures and page that are drawn from any results. No JAX."""
