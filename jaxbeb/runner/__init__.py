"""Map a task over many items, on local processes or a Dask cluster, and store each result as it comes."""
