"""The Typer application, which registers the commands."""

from collections.abc import Callable
from typing import Annotated

import typer

import steadynet
from steadynet.cli.commands.audit import run_audit
from steadynet.cli.commands.compare import run_compare
from steadynet.cli.commands.demo import run_demo
from steadynet.cli.commands.drift import run_drift
from steadynet.cli.commands.explain import run_explain
from steadynet.cli.commands.fit import run_fit
from steadynet.cli.commands.predict import run_predict
from steadynet.cli.option_groups import expand_option_groups
from steadynet.cli.options import make_option

# In the order of `steadynet --help`. Each function's docstring is the command's help text.
COMMANDS: dict[str, Callable[..., None]] = {
    "fit": run_fit,
    "predict": run_predict,
    "audit": run_audit,
    "compare": run_compare,
    "explain": run_explain,
    "drift": run_drift,
    "demo": run_demo,
}

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in COMMANDS.items():
    app.command(name)(expand_option_groups(command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"steadynet {steadynet.__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        make_option("Show the version.", None, "--version", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Neural networks for tables that have bad values in them. Start with: steadynet demo"""
