"""Text, tables, figures and BEAST's files, from results of dated trees. No JAX."""
