"""ssdb on a Dask cluster."""
