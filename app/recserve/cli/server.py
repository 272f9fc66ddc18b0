"""Commands that work on the server's own machine. They import the server late, so that the others start quickly."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recserve.errors import Invalid

if TYPE_CHECKING:
    from recserve.settings import Settings

commands = typer.Typer()

Models = Annotated[Path | None, typer.Option(help="The folder that holds everything stored.", show_default="./models")]


def _settings(**options: Any) -> "Settings":
    from pydantic import ValidationError

    from recserve.settings import Settings

    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        reasons = {str(each["loc"][0]): each["msg"].removeprefix("Value error, ") for each in error.errors()}
        faults = (f"{Settings.variable(name)}: {reason}." for name, reason in reasons.items())
        raise Invalid(" ".join(faults)) from None


@commands.command(rich_help_panel="Server")
def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="The port to listen on.", show_default="8000")] = None,
    models: Models = None,
    workers: Annotated[int | None, typer.Option(help="Processes that answer requests.", show_default="1")] = None,
    demo: Annotated[bool | None, typer.Option("--demo", help="Fit a demo on real film ratings at start.")] = None,
) -> None:
    """Start the service. Each option is also a RECSERVE_* environment variable."""
    settings = _settings(host=host, port=port, models=models, workers=workers, demo=demo)
    from recserve.server.launch import serve

    if not serve(settings):
        raise typer.Exit(1)


@commands.command(rich_help_panel="Server")
def worker(models: Models = None) -> None:
    """Run the fits of the replicas at RECSERVE_DATABASE_URL, without serving."""
    settings = _settings(models=models)
    from recserve.server.launch import work

    work(settings)


@commands.command(rich_help_panel="Server")
def warm(
    prebuild: Annotated[
        Path | None, typer.Option(help="Fill this folder for other processors too, for RECSERVE_PREBUILT_KERNELS.")
    ] = None,
) -> None:
    """Compile the kernels now, so that the first start is as quick as later ones."""
    from recserve.service.warming import prebuild_kernels, warm_kernels

    if prebuild:
        prebuild_kernels(prebuild)
    else:
        warm_kernels()


@commands.command(rich_help_panel="Server")
def backup(archive: Annotated[Path, typer.Argument(help="The tar file to create.")], models: Models = None) -> None:
    """Copy everything stored into one file. Safe while the server runs."""
    from recserve.store.backup import back_up

    _report("Backed up", *back_up(_settings(models=models), archive))


@commands.command(rich_help_panel="Server")
def restore(archive: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], models: Models = None) -> None:
    """Unpack a backup into a folder, or the database at RECSERVE_DATABASE_URL, that holds no models yet."""
    from recserve.store.backup import restore

    _report("Restored", *restore(archive, _settings(models=models)))


def _report(done: str, versions: int, faults: list[str]) -> None:
    typer.echo(f"{done} {versions} model version{'' if versions == 1 else 's'}.")
    if faults:
        typer.echo("\n".join(faults), err=True)
        raise typer.Exit(1)
