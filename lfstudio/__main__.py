"""`python -m lfstudio`."""

from lfstudio.cli import main

main()
