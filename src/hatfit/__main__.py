"""Lets ``python -m hatfit`` run the command."""

from hatfit.cli import main

if __name__ == "__main__":
    main()
