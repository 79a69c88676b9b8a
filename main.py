"""Runs Boxwright from a checkout, with the same arguments as the `boxwright` command."""

from app.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
