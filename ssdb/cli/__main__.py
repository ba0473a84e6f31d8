"""`python -m ssdb.cli`."""

from . import main

main(prog_name="ssdb")
