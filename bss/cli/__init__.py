"""The command line: each module parses, calls and prints."""


def main() -> None:
    raise SystemExit("no commands yet")
