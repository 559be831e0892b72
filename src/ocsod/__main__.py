"""`python -m ocsod`."""

from ocsod.cli.main import main

main()
