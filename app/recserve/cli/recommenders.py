"""Commands of the live recommender."""

from functools import partial
from typing import Annotated, Any

import typer

from recserve.cli import views
from recserve.cli.output import note, say
from recserve.cli.running import File, Name, Run, Yes, command
from recserve.errors import Invalid

PANEL = "Live recommender"
commands = typer.Typer()
events = typer.Typer(help="Add, list or delete events.", no_args_is_help=True)
items = typer.Typer(help="Add, list, show or delete items.", no_args_is_help=True)
commands.add_typer(events, name="events", rich_help_panel=PANEL)
commands.add_typer(items, name="items", rich_help_panel=PANEL)
declare = partial(command, commands, panel=PANEL)

User = Annotated[str, typer.Argument(metavar="USER", show_default=False)]
Item = Annotated[str, typer.Argument(metavar="ITEM", show_default=False)]


def _imported(answer: dict[str, Any]) -> None:
    stored = f"Events stored: {answer['accepted']:,}. Duplicates left out: {answer['duplicates']:,}."
    say(f"{stored} Import id: {answer['import_ids'][0]}")


def _users(answer: dict[str, Any]) -> None:
    views.table(each if isinstance(each, dict) else {"user": each} for each in answer["users"])
    if answer["next"]:
        note(f"For more, add --cursor={answer['next']}")


def _written(answer: dict[str, Any]) -> None:
    say(f"Items stored: {answer['accepted']:,}.")
    if roles := answer["schema"]:
        note("Roles: " + ", ".join(f"{name} ({role})" for name, role in roles.items()))


@command(events, "live.recommender_data.RecommenderEvents", name="add", formats="json")
def add_events(run: Run, name: Name, file: File) -> None:
    """Store a file of events, whole or not at all."""
    run.show(_imported, run.client.recommender(name).add_events, run.table(file))


@command(events, "live.recommender_data.RecommenderEventQuery", name="list")
def list_events(run: Run, name: Name) -> None:
    """List the events, oldest first."""
    run.show(views.table, run.client.recommender(name).events)


@command(events, "live.summaries.RecommenderImportQuery", name="imports")
def list_imports(run: Run, name: Name) -> None:
    """List the requests that added events, newest first. Delete with --import-id undoes one."""
    run.show(views.table, run.client.recommender(name).imports)


@command(events, "live.recommender_data.RecommenderSelection", name="delete", formats="json")
def delete_events(run: Run, name: Name, yes: Yes = False) -> None:
    """Delete the events that match all that is given of --user, --item and --import-id."""
    if not run.options:
        raise Invalid("Say which events to delete, with --user, --item or --import-id.")
    run.confirm(f"Delete these events of {name}?", yes)
    run.show(views.done("Events deleted: {deleted:,}."), run.client.recommender(name).delete_events)


@command(items, "live.recommender_data.RecommenderItems", name="add", formats="json")
def add_items(run: Run, name: Name, file: File) -> None:
    """Add items, or change their attributes."""
    run.show(_written, run.client.recommender(name).add_items, run.table(file))


@command(items, "live.recommender_data.RecommenderItemPaging", name="list")
def list_items(run: Run, name: Name) -> None:
    """List the items with their attributes."""
    run.show(views.table, run.client.recommender(name).items)


@command(items, "live.summaries.RecommenderAttributeQuery")
def attributes(run: Run, name: Name) -> None:
    """List the attributes, with their roles and commonest values."""
    run.show(views.listed("attributes"), run.client.recommender(name).attributes)


@command(items, name="show", formats="json")
def show_item(run: Run, name: Name, item: Item) -> None:
    """Show an item's attributes."""
    run.show(views.record, run.client.recommender(name).item, item)


@command(items, name="delete", formats="")
def delete_item(run: Run, name: Name, item: Item) -> None:
    """Never recommend this item again. Its events stay."""
    run.client.recommender(name).delete_item(item)
    say(f"Deleted the item {item}.")


@declare("live.recommender_data.RecommenderSettings", formats="json")
def configure(run: Run, name: Name) -> None:
    """Make an empty recommender, or change one's settings."""
    run.show(views.card, run.client.recommender(name).configure)


@declare("live.recommender.RecommenderTogether", taken=("items",))
def together(run: Run, name: Name, basket: Annotated[list[str], typer.Argument(metavar="ITEM...")]) -> None:
    """What completes a basket."""
    run.show(views.recommendations, run.client.recommender(name).together, basket)


@declare("live.recommender.RecommenderPopular")
def popular(run: Run, name: Name) -> None:
    """What is popular, overall or in the last --days."""
    run.show(views.ranking, run.client.recommender(name).popular)


@declare("live.rows.RecommenderRows")
def page(run: Run, name: Name) -> None:
    """Several lists that share no item, from --rows as JSON."""
    if "rows" not in run.options:
        raise Invalid("""Give --rows, such as '[{"list": "recommend"}, {"list": "popular"}]'.""")
    run.show(views.page, run.client.recommender(name).page)


@declare("live.recommender.RecommenderWhy", formats="json")
def why(run: Run, name: Name, user: User, item: Item) -> None:
    """Where an item stands in a user's list and why, or what keeps it out."""
    run.show(views.why, run.client.recommender(name).why, user, item)


@declare("live.audiences.RecommenderUserPaging")
def segments(run: Run, name: Name, id: Annotated[int | None, typer.Argument(metavar="ID")] = None) -> None:
    """Groups of users with like tastes, or the users of one."""
    model = run.client.recommender(name)
    if id is None:
        run.show(views.listed("segments"), model.segments)
    else:
        run.show(_users, model.segment_users, id)


@declare("live.audiences.RecommenderAudienceQuery", taken=("item",))
def audience(run: Run, name: Name, item: Item) -> None:
    """Who should hear of an item, likeliest first."""
    run.show(_users, run.client.recommender(name).audience, item)


@declare(formats="json")
def user(run: Run, name: Name, user: User) -> None:
    """A user's number of events, and segment."""
    run.show(views.record, run.client.recommender(name).user, user)


@declare(formats="json")
def merge(run: Run, name: Name, visitor: Annotated[str, typer.Argument(metavar="VISITOR")], user: User) -> None:
    """Give a visitor's events to a user."""
    run.show(views.done("Events moved: {moved:,}."), run.client.recommender(name).merge_users, visitor, user)


@declare(formats="")
def erase(
    run: Run, name: Name, users: Annotated[list[str], typer.Argument(metavar="USER...")], yes: Yes = False
) -> None:
    """Erase every trace of one user, or of up to 1,000."""
    who = users[0] if len(users) == 1 else f"{len(users):,} users"
    run.confirm(f"Erase {who} from {name}?", yes)
    run.client.recommender(name).erase_users(users)
    say(f"Erased {who}.")


def _erased_everywhere(answer: dict[str, Any]) -> None:
    say(f"Erased from: {', '.join(answer['erased_from']) or 'no recommender'}.")
    if answer["still_in"]:
        say(f"Still in: {', '.join(answer['still_in'])}. Delete these models, and fit them without this user.")


@declare(formats="json", name="erase-everywhere")
def erase_everywhere(run: Run, user: User, yes: Yes = False) -> None:
    """Erase a user from every recommender, and name the other models that hold the id."""
    run.confirm(f"Erase {user} from every recommender?", yes)
    run.show(_erased_everywhere, run.client.erase_user, user)
