"""Runs the edgenas command line from a checkout."""

from edgenas.cli.app import main

if __name__ == "__main__":
    main()
