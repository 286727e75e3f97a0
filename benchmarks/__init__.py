"""Benchmarks. Run each from the repository's root: `python -m benchmarks.NAME DATA_FOLDER`."""
