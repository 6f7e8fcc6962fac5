"""Captures, compiles and times: on this machine, on a Dask cluster, or by a script for tests."""
