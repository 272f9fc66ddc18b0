"""What the commands that call a server share: their options, the client, output and exit codes.

The client and the schemas are imported once a command is chosen, so that `recserve --help` loads neither.
"""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from recserve import errors
from recserve.cli import output, views
from recserve.cli.options import Field, as_parameters, fields_of

if TYPE_CHECKING:
    from recserve.client import Client

Function = TypeVar("Function", bound=Callable[..., None])

Name = Annotated[str, typer.Argument(metavar="NAME", help="The model's name.", show_default=False)]
_FILE_HELP = "CSV, JSON, JSON Lines, Parquet, a workbook or text, also in gzip or zip; - for standard input."
File = Annotated[str, typer.Argument(metavar="FILE", help=_FILE_HELP, show_default=False)]
OptionalFile = Annotated[str | None, typer.Argument(metavar="FILE", help=_FILE_HELP, show_default=False)]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even on a terminal.")]

_COMMON = {
    "json": Annotated[
        bool | None, typer.Option("--json", help="Write JSON, or a line of it for each entry of an export.")
    ],
    "csv": Annotated[bool | None, typer.Option("--csv", help="Write CSV that a spreadsheet opens safely.")],
    "url": Annotated[str | None, typer.Option(help="The server. By default RECSERVE_URL, or else the local one.")],
}
_UNREACHABLE, _CLOSED_PIPE = 3, 141
_EXIT_CODES = {
    2: (errors.Invalid, errors.Unreadable, errors.TooLarge),
    _UNREACHABLE: (errors.Unavailable, errors.RateLimited),
    4: (errors.NotFound,),
    5: (errors.Conflict,),
    6: (errors.Unauthorized, errors.Forbidden),
}
_ROUTES = {"?purge=true": "--purge", "GET /v1/models ": "`recserve models` ", "GET /v1/jobs ": "`recserve jobs` "}
_HINTS = {
    "unreachable": "Start one with `recserve serve`, or set RECSERVE_URL.",
    "timeout": "RECSERVE_TIMEOUT sets it, in seconds.",
    "unauthorized": "Set RECSERVE_API_KEY.",
}


def _as_json(answer: Any) -> Any:
    if isinstance(answer, list):
        return list(map(_as_json, answer))
    if hasattr(answer, "model_dump"):
        return answer.model_dump(exclude_unset=True)
    return answer._asdict() if isinstance(answer, tuple) and hasattr(answer, "_asdict") else answer


class Run(typer.Context):
    """One run of a command. It owns the client, and calls it with the options that were given."""

    options: dict[str, Any]
    """The request's fields that were given as options."""
    common: dict[str, Any]

    @cached_property
    def client(self) -> "Client":
        from recserve.client import Client

        return self.with_resource(Client(self.common["url"]))

    def table(self, file: str | None) -> Any:
        return self._standard_input if file == "-" else file

    @cached_property
    def _standard_input(self) -> str:
        """A copy on disk, since `by_family` may send it more than once."""
        copy = self.with_resource(tempfile.NamedTemporaryFile(prefix="recserve-"))  # noqa: SIM115
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        return copy.name

    def show(self, view: views.View, method: Any, *arguments: Any, **more: Any) -> None:
        """Call a method of the client with the options given, and write its answer in the format asked for."""
        if self.common.get("csv"):
            views.notes(method.to_csv(output.byte_stream(), *arguments, **self.options | more))
            return
        answer = method(*arguments, **self.options | more)
        is_export = isinstance(answer, Iterator)
        values = map(_as_json, answer) if is_export else _as_json(answer)
        if not self.common.get("json"):
            view(values)
            views.notes(values.get("notes") if isinstance(values, dict) else None)
            return
        for value in values if is_export else [values]:
            output.write_json(value, indent=not is_export and sys.stdout.isatty())

    def by_family(self, name: str, **actions: Callable[[Any], None]) -> None:
        """Run the action of the model's family, on the client's object for that model."""
        try:
            families = [self.client.model(name).card().family]
        except errors.Forbidden:
            # A read key may query but not read cards, so each family is tried.
            families = list(actions)
        if families[0] not in actions:
            raise errors.Conflict(
                f"{name!r} is of the family {families[0]}, and `{self.info_name}` is for {' and '.join(actions)}."
            )
        for family in families:
            try:
                actions[family](getattr(self.client, family)(name))
                return
            except errors.RecserveError as error:
                if error.code not in ("name_taken", "other_family") or family == families[-1]:
                    raise

    def confirm(self, question: str, yes: bool) -> None:
        if not yes and sys.stdin.isatty():
            typer.confirm(output.safe(question), abort=True, err=True)


class _Command(TyperCommand):
    context_class = Run
    requests: tuple[str, ...]
    common: list[str]
    taken: tuple[str, ...]

    @cached_property
    def _fields(self) -> list[Field]:
        return fields_of(self.requests, {"data", *self.taken, *(parameter.name for parameter in self.params)})

    @cached_property
    def _added(self) -> list[Any]:
        declared = {field.name: field.declare() for field in self._fields}
        return as_parameters(declared | {name: _COMMON[name] for name in self.common})

    def get_params(self, ctx: Any) -> list[Any]:
        own = super().get_params(ctx)
        return [*self.params, *self._added, *own[len(self.params) :]]

    def _reworded(self, detail: str) -> str:
        """The server's advice, with options and commands in place of fields and routes."""
        for theirs, ours in (_ROUTES | {f"`{field.name}`": field.flag for field in self._fields}).items():
            detail = detail.replace(theirs, ours)
        return detail

    def invoke(self, ctx: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        ctx.common = {name: ctx.params.pop(name) for name in self.common}
        if ctx.common.get("json") and ctx.common.get("csv"):
            ctx.fail("Give --json or --csv, not both.")
        if ctx.params.get("keep") and not ctx.common.get("csv"):
            ctx.fail("--keep repeats columns in a CSV. Add --csv.")
        given = [(field, ctx.params.pop(field.name)) for field in self._fields]
        try:
            ctx.options = {field.name: field.read(value) for field, value in given if value not in (None, (), [])}
            super().invoke(ctx)
            sys.stdout.flush()
        except errors.RecserveError as error:
            output.note(f"recserve: {self._reworded(error.detail)} {_HINTS.get(error.code, '')}".strip())
            raise typer.Exit(_exit_code(error)) from None
        except OSError as error:
            if error.filename is None:
                # Python would flush the output again as it exits, and report the same failure.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                raise typer.Exit(_CLOSED_PIPE) from None
            output.note(f"recserve: {error.filename or 'output'}: {error.strerror}.")
            raise typer.Exit(1) from None


def _exit_code(error: errors.RecserveError) -> int:
    from recserve.client import Unreachable

    codes = (code for code, kinds in _EXIT_CODES.items() if isinstance(error, kinds))
    return next(codes, _UNREACHABLE if isinstance(error, Unreachable) else 1)


def command(
    app: typer.Typer,
    *requests: str,
    formats: str = "json csv",
    taken: tuple[str, ...] = (),
    name: str | None = None,
    panel: str | None = None,
) -> Callable[[Function], Function]:
    """Declare a command with an option for each field of `requests`, except its own parameters and `taken`."""
    settings = {"requests": requests, "common": [*formats.split(), "url"], "taken": taken}
    return app.command(name, cls=type("Command", (_Command,), settings), rich_help_panel=panel)
