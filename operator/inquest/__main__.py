"""`python -m inquest` is the same as `inquest`."""

from inquest.cli import main

main()
