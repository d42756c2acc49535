"""The `bss` command group, the options that its commands share, and how they end."""

import logging
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from bss.errors import BssError
from bss.files.formats import Format
from bss.files.text import to_json
from bss.views.terminal import message

Force = Annotated[
    bool, typer.Option("--force", help="Replace outputs that exist, and remove stale ones.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the report as one JSON value.")]
OutputFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="Folder to write into.")
]
AudioFormat = Annotated[
    Format | None,
    typer.Option(
        "--format",
        metavar="NAME",
        help="wav (32-bit float), wav16, wav24, flac (24-bit) or flac16.  "
        "[default: wav, or flac for a name that ends so]",
    ),
]


def example(*commands: str) -> str:
    """Return an `epilog` for `app.command` that shows command lines, unwrapped."""
    heading = "Examples:" if len(commands) > 1 else "Example:"
    return "\n  ".join([f"\b\n{heading}", *commands])


def print_json(value: object) -> None:
    """Put one JSON value on stdout. Dataclasses, arrays and paths may be part of it."""
    print(to_json(value))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message(record.getMessage())


def _fail(sentence: str, status: int = 1) -> NoReturn:
    message(sentence)
    raise typer.Exit(status)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        logger, handler = logging.getLogger("bss"), _Messages()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except BssError as error:
            _fail(str(error))
        except BrokenPipeError:
            raise  # the reader of our output has seen enough, which Typer takes quietly
        except OSError as error:
            _fail(f"The system stopped the work ({error}); fix that and run it again.")
        except MemoryError:
            _fail("There is not enough memory; close other programs or use a smaller input.")
        except KeyboardInterrupt:
            _fail("Stopped; no unfinished output was kept.", 130)
        finally:
            logger.removeHandler(handler)


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # loading Rich would double the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=example("bss demo -o demo", "bss separate meeting.wav -o talkers"),
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("bss", version("bss-audio"))
        raise typer.Exit


@app.callback()
def _bss(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Separate the voices and other sounds in a recording."""
