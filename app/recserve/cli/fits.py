"""Commands that look at a table, fit on it, and follow the fit."""

from functools import partial
from typing import Annotated

import typer

from recserve.cli import views
from recserve.cli.output import note, say
from recserve.cli.running import File, Name, OptionalFile, Run, command

PANEL = "Fit"
commands = typer.Typer()
families = typer.Typer(help="Fit a model: recserve fit lfm movies ratings.csv", no_args_is_help=True)
commands.add_typer(families, name="fit", rich_help_panel=PANEL)
declare = partial(command, commands, formats="json", panel=PANEL)

Detach = Annotated[bool, typer.Option("--detach", "-d", help="Print the job's id, and do not wait.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.", show_default=False)]

_FAMILIES = {
    "knn": ("Predict a column from the nearest rows.", "knn.KnnFit"),
    "kmeans": ("Find groups of rows or texts.", "kmeans.KMeansFit"),
    "tfidf": ("Find keywords, and search texts.", "tfidf.TfidfFit"),
    "lfm": ("Recommend items and predict ratings.", "lfm.LfmFit"),
}


def _fit(run: Run, name: str, file: str | None, detach: bool) -> None:
    fit = getattr(run.client, str(run.info_name))(name).fit
    if detach:
        run.show(lambda job: say(job["id"]), fit.start, run.table(file))
        return
    try:
        run.show(views.card, fit, run.table(file))
    except KeyboardInterrupt:
        note("Interrupted.")
        raise


def _declare_family(family: str, description: str, request: str) -> None:
    def fit(run: Run, name: Name, file: File, detach: Detach = False) -> None:
        _fit(run, name, file, detach)

    fit.__doc__ = description
    command(families, request, name=family, formats="json", taken=("matrix",))(fit)


for _family, _details in _FAMILIES.items():
    _declare_family(_family, *_details)


@command(
    families,
    "live.recommender_data.RecommenderPut",
    "live.recommender_data.RecommenderFit",
    formats="json",
    taken=("items",),
)
def recommender(run: Run, name: Name, file: OptionalFile = None, detach: Detach = False) -> None:
    """Make a live recommender from a file of events or, without a file, refit one."""
    _fit(run, name, file, detach)


@declare("tables.InspectTable")
def inspect(run: Run, file: File) -> None:
    """Show how a file is read: its columns, types and roles."""
    run.show(views.inspection, run.client.inspect, run.table(file))


@declare()
def jobs(run: Run, job: Annotated[str | None, typer.Argument(metavar="JOB", help="Only this one.")] = None) -> None:
    """List the recent fits, newest first."""
    if job is None:
        run.show(views.jobs, run.client.jobs)
    else:
        run.show(lambda one: views.jobs([one]), run.client.job, job)


@declare()
def wait(run: Run, job: JobId) -> None:
    """Wait for a fit, and show its card."""
    run.show(views.card, run.client.wait, job)


@declare()
def cancel(run: Run, job: JobId) -> None:
    """Cancel a fit."""
    run.show(lambda one: views.jobs([one]), run.client.cancel, job)
