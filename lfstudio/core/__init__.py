"""Types and helpers that every layer uses: arrays, labels, errors, progress and the cache."""
