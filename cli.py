"""`python cli.py ...` is `bss ...`."""

from bss.cli import main

if __name__ == "__main__":
    main()
