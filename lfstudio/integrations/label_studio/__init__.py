"""The Label Studio client, its task format, and the local server."""
