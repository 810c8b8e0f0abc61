"""Entry point of `python -m tfssl`."""

from tfssl.cli.main import main

main()
