"""Labeling functions (LFs): the kinds, and loading, applying and editing their modules."""
