"""Sentence embeddings: the encoder, its vector cache, and batches of texts."""
