"""Commands that ask a model something."""

from functools import partial
from typing import Annotated, Any, Literal

import typer

from recserve.cli import views
from recserve.cli.output import note
from recserve.cli.running import File, Name, OptionalFile, Run, command
from recserve.errors import Invalid

commands = typer.Typer()
declare = partial(command, commands, panel="Ask")

_RATINGS = views.aligned(item="items", rating="ratings", low="low", high="high", known="known")


@declare("live.recommender.RecommenderRecommend", "live.recommender.RecommenderBatch", "lfm.LfmRecommend")
def recommend(
    run: Run,
    name: Name,
    who: Annotated[str | None, typer.Argument(metavar="USER", help="The same as --user.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="A list for every user.")] = False,
) -> None:
    """The best items for a user, a --history, several --users or --all."""
    if sum([who is not None, "user" in run.options, "users" in run.options, everyone]) > 1:
        raise Invalid("Give one of USER, --user, --users and --all.")

    def ask(model: Any) -> None:
        if everyone:
            run.show(views.user_rankings, model.recommend_all)
        elif "users" in run.options:
            run.show(lambda answer: views.user_rankings(answer["results"]), model.recommend_batch)
        else:
            run.show(views.recommendations, model.recommend, user=run.options.get("user", who))

    run.by_family(name, lfm=ask, recommender=ask)


@declare("live.recommender.RecommenderSimilar", taken=("item",))
def similar(run: Run, name: Name, id: Annotated[str, typer.Argument(metavar="ID", show_default=False)]) -> None:
    """The items or documents most like this one."""

    def ask(model: Any) -> None:
        run.show(views.ranking, model.similar, id)

    def ask_by_count(model: Any) -> None:
        if others := run.options.keys() - {"n"}:
            raise Invalid(f"--{min(others)} is for recommenders, and {name!r} is not one.", "other_family")
        ask(model)

    run.by_family(name, lfm=ask_by_count, tfidf=ask_by_count, recommender=ask)


@declare("knn.KnnPredict", "live.recommender.RecommenderPredict")
def predict(run: Run, name: Name, file: OptionalFile = None) -> None:
    """The label, number or rating of each row; or a --user's ratings of --items."""

    def of_rows(view: views.View, model: Any) -> None:
        if file is None:
            raise Invalid("Give a FILE with the rows to predict.", "other_family")
        run.show(view, model.predict, run.table(file))

    def of_items(model: Any) -> None:
        if file is not None or "items" not in run.options:
            raise Invalid("A recommender predicts for --user and --items, and takes no FILE.")
        run.show(_RATINGS, model.predict)

    run.by_family(name, knn=partial(of_rows, views.predictions), lfm=partial(of_rows, _RATINGS), recommender=of_items)


@declare("knn.KnnQuery")
def neighbors(run: Run, name: Name, file: File) -> None:
    """The nearest training rows of each row."""
    run.show(views.neighbors, run.client.knn(name).neighbors, run.table(file))


@declare("knn.KnnEvaluate")
def evaluate(run: Run, name: Name, file: File) -> None:
    """Score a kNN model on labelled rows, for each --k and --metric."""
    run.show(views.evaluation, run.client.knn(name).evaluate, run.table(file))


@declare("base.RowsRequest")
def cluster(run: Run, name: Name, file: File) -> None:
    """The nearest cluster of each row."""
    run.show(views.aligned(cluster="clusters", distance="distances"), run.client.kmeans(name).cluster, run.table(file))


@declare()
def centroids(run: Run, name: Name) -> None:
    """The size and description of each cluster; as CSV or JSON, its centre too."""
    run.show(views.centroids, run.client.kmeans(name).centroids)


@declare("tfidf.TfidfKeywordsRequest")
def keywords(
    run: Run,
    name: Name,
    file: OptionalFile = None,
    text: Annotated[list[str] | None, typer.Option(help="A text, in place of a file.")] = None,
) -> None:
    """The keywords of a file's texts, of a --text, or of fitted --ids."""
    if sum([file is not None, bool(text), "ids" in run.options]) != 1:
        raise Invalid("Give one of FILE, --text and --ids.")
    keywords = run.client.tfidf(name).keywords
    run.show(lambda answer: views.rankings(answer, answer["keywords"]), keywords, text or run.table(file))


def _found(answer: dict[str, Any]) -> None:
    views.ranking(answer)
    if "total" in answer:
        note(f"Matches: {answer['total']:,}. With every word: {answer['complete']:,}.")
        for name, counts in answer["facets"].items():
            note(f"{name}: " + ", ".join(f"{value} ({count:,})" for value, count in counts.items()))


@declare("tfidf.TfidfSearchRequest", "live.search.RecommenderSearch", taken=("query",))
def search(run: Run, name: Name, words: Annotated[list[str] | None, typer.Argument(metavar="QUERY...")] = None) -> None:
    """The documents or the items that best answer a query."""

    def ask(model: Any) -> None:
        run.show(_found, model.search, " ".join(words or ()))

    def ask_with_words(model: Any) -> None:
        if not words:
            raise Invalid("Give a QUERY.")
        ask(model)

    run.by_family(name, tfidf=ask_with_words, recommender=ask)


declare = partial(command, commands, panel="Export")


@declare("kmeans.KMeansAssignmentsRequest")
def assignments(run: Run, name: Name) -> None:
    """The cluster of each training row."""
    run.show(views.table, run.client.kmeans(name).assignments)


@declare("base.PageRequest")
def terms(run: Run, name: Name) -> None:
    """A TF-IDF model's terms, with how many documents hold each."""
    run.show(views.table, run.client.tfidf(name).terms)


@declare("lfm.LfmFactorsPage")
def factors(run: Run, name: Name, side: Annotated[Literal["users", "items"], typer.Argument()]) -> None:
    """The vector of each user or item."""
    rows = run.client.lfm(name).factors
    run.show(lambda vectors: views.table({"id": None, "bias": None} | each for each in vectors), rows, side)


@declare()
def matrix(run: Run, name: Name) -> None:
    """Every prediction of a small latent-factor model."""
    run.show(views.matrix, run.client.lfm(name).matrix)
