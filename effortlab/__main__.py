"""Lets `python -m effortlab` run the command line."""

from effortlab.cli import main

main()
