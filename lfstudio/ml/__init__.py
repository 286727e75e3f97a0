"""The statistical methods that several features share, one implementation of each."""
