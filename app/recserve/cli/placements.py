"""Commands for saved placements and their report."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from recserve.cli import views
from recserve.cli.output import say
from recserve.cli.recommenders import PANEL
from recserve.cli.running import Name, Run, Yes, command

commands = typer.Typer()
placements = typer.Typer(help="Save, list, show or delete placements.", no_args_is_help=True)
commands.add_typer(placements, name="placements", rich_help_panel=PANEL)

Placement = Annotated[str, typer.Argument(metavar="PLACEMENT", show_default=False)]

_COUNTS = ("lists", "acted", "rate", "value")


def _table(rows: Iterable[dict[str, Any]], *names: str) -> None:
    views.table({name: row[name] for name in names} for row in rows)


def _report(answer: dict[str, Any]) -> None:
    _table(answer["placements"], "placement", *_COUNTS, "coverage", "lift", "low", "high")
    for row in answer["placements"]:
        if row["verdict"]:
            say("")
            say(f"The experiment in {row['placement']}, since {row['started']}:")
            _table(row["variants"], "variant", "users", *_COUNTS, "value_per_user")
            say(row["verdict"]["text"])
        if row.get("by_day"):
            say("")
            say(f"{row['placement']}, by day:")
            lines = (
                {"day": day["day"], "variant": None} | counts
                for day in row["by_day"]
                for counts in (day, *day["variants"])
            )
            _table(lines, "day", "variant", *_COUNTS)


def _listed(answer: dict[str, Any]) -> None:
    views.table(
        {"placement": row["placement"], "variants": ", ".join(row.get("variants") or ()), "started": row.get("started")}
        for row in answer["placements"]
    )


@command(placements, "live.placements.RecommenderPlacementPut", name="save", formats="json")
def save_placement(run: Run, name: Name, placement: Placement) -> None:
    """Save the options of the lists that name a placement, in place of any saved before."""
    run.show(views.done("Saved the placement {placement}."), run.client.recommender(name).save_placement, placement)


@command(placements, name="list")
def list_placements(run: Run, name: Name) -> None:
    """List the saved placements."""
    run.show(_listed, run.client.recommender(name).placements)


@command(placements, name="show", formats="json")
def show_placement(run: Run, name: Name, placement: Placement) -> None:
    """Show a placement's options."""
    run.show(views.record, run.client.recommender(name).placement, placement)


@command(placements, name="delete", formats="")
def delete_placement(run: Run, name: Name, placement: Placement, yes: Yes = False) -> None:
    """Delete a placement's options and experiments."""
    run.confirm(f"Delete the placement {placement} of {name}?", yes)
    run.client.recommender(name).delete_placement(placement)
    say(f"Deleted the placement {placement}.")


@command(commands, "live.placements.RecommenderReportQuery", panel=PANEL)
def report(run: Run, name: Name) -> None:
    """Lists served and acted on, their value, and which variant does best."""
    run.show(_report, run.client.recommender(name).report)
