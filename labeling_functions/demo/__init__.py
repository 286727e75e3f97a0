"""This project's labeling functions. `lfs` lists them for Snorkel's own appliers."""

from lfstudio import collect_lfs

lfs = collect_lfs(__name__)
