"""The entry point: it gathers the commands and turns known failures into exit codes."""

import gc
import importlib
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from rca_pipeline.core.messages import RunError, UserError, console
from rca_pipeline.core.text import masked, printable
from rca_pipeline_assets.cli import commands


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"rca-pipeline {version('rca-pipeline')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the installed version.")


def _options(show_version: Annotated[bool, _VERSION] = False) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Learn whether a language model can find the root cause of a cloud incident.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for found in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{found.name}").register(app)
    return app


def main() -> None:
    # Imports and parsing make many objects and little garbage, and each collection visits them.
    gc.set_threshold(100_000)
    try:
        build_app()(prog_name="rca")
    except (UserError, RunError, OSError) as error:
        console.print(f"Error: {printable(masked(str(error)))}")
        sys.exit(2 if isinstance(error, UserError) else 1)
