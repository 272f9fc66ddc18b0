"""The command's entry point."""

import gc
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from recserve.cli import fits, keys, models, placements, queries, recommenders, server
from recserve.errors import RecserveError

_OBJECTS_PER_COLLECTION = 20_000


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        """Typer lists groups last. Here each leads its panel, so that `fit` is the first thing read."""
        panels = {name: getattr(command, "rich_help_panel", None) for name, command in self.commands.items()}
        order = list(panels.values())
        return sorted(
            panels, key=lambda name: (order.index(panels[name]), not isinstance(self.commands[name], TyperGroup))
        )


app = typer.Typer(
    name="recserve",
    cls=_Commands,
    help="Fit and serve kNN, k-means, TF-IDF and latent-factor models.",
    epilog="Commands call the server at RECSERVE_URL, by default the local one, with the key in RECSERVE_API_KEY.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["--help", "-h"]},
    pretty_exceptions_enable=False,
)
for module in (fits, queries, recommenders, placements, models, keys, server):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"recserve {version('recserve')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show this program's version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    # Importing makes many objects and hardly any garbage, so frequent collections only slow the start.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # Otherwise httpx loads its own command line, with Rich, Click and Pygments, if they are installed.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        app()
    except RecserveError as error:
        sys.exit(f"recserve: {error.detail}")
    finally:
        # This spares Python a last pass over all objects as it exits.
        gc.freeze()
