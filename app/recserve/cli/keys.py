"""Commands that make and revoke scoped keys, and make user tokens."""

from typing import Annotated, Any

import typer

from recserve.cli import views
from recserve.cli.output import note, say
from recserve.cli.recommenders import PANEL, User
from recserve.cli.running import Name, Run, Yes, command

commands = typer.Typer()
keys = typer.Typer(help="Make, list or revoke scoped keys.", no_args_is_help=True)
commands.add_typer(keys, name="keys", rich_help_panel="Server")


def _created(answer: dict[str, Any]) -> None:
    say(answer["key"])
    note(f"Its id is {answer['id']}. The key is not shown again.")


@command(keys, "credentials.NewKey", name="create", formats="json")
def create_key(
    run: Run,
    scope: Annotated[str, typer.Argument(metavar="SCOPE", help="api, read or event.")],
    models: Annotated[str, typer.Argument(metavar="MODELS", help="A model's name, or a prefix that ends in *.")],
) -> None:
    """Make a key that reaches only some models, and print it."""
    run.show(_created, run.client.create_key, scope, models)


@command(keys, name="list", formats="json")
def list_keys(run: Run) -> None:
    """List the scoped keys, without their secrets."""
    run.show(views.table, run.client.keys)


@command(keys, name="revoke", formats="")
def revoke_key(run: Run, id: Annotated[str, typer.Argument(metavar="ID")], yes: Yes = False) -> None:
    """Revoke a key, and end the tokens that it made."""
    run.confirm(f"Revoke the key {id}?", yes)
    run.client.revoke_key(id)
    say(f"Revoked the key {id}.")


@command(commands, "credentials.NewToken", formats="json", panel=PANEL)
def token(run: Run, name: Name, user: User) -> None:
    """Make a token for one user's browser or app, and print it."""
    run.show(views.done("{token}"), run.client.recommender(name).create_token, user)
