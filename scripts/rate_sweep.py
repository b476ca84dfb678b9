"""Measure how fast the posterior's error falls with n. The same as ``jaxbnn sweep``."""

import sys

from jaxbnn.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["sweep", *sys.argv[1:]]))
