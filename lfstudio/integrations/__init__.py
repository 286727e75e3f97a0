"""Clients of other processes: Label Studio and Dask."""
