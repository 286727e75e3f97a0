"""Readers and writers for users' files.

To add a format, put its reader in `tables._READERS` and its writer in `writers.write_rows`.
"""
