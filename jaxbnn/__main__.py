"""``python -m jaxbnn``, the same as the ``jaxbnn`` command."""

from jaxbnn.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
