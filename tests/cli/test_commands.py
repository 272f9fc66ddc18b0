import csv
import json
import socket
from importlib.metadata import version
from pathlib import Path

import pytest
import typer

from recserve.cli import views
from recserve.cli.app import app
from tests.servers import Server, ok
from tests.shop import RATINGS

QUICK = "--solver sgd --factors 2 --max-iter 5 --learning-rate 0.01 --regularization 0.1"


def cells(result):
    return [line.split() for line in result.stdout.splitlines()]


def column(result, name):
    header, *rows = cells(result)
    return [row[header.index(name)] for row in rows]


def parsed(result):
    return json.loads(result.stdout)


def paths(group, prefix=""):
    for name, command in group.commands.items():
        yield from paths(command, f"{prefix}{name} ") if hasattr(command, "commands") else [prefix + name]


def test_every_command_has_help_and_is_documented(run):
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    for path in paths(typer.main.get_command(app)):
        assert f"recserve {path}" in run(f"{path} --help").stdout
        assert f"`{path.split()[0]}" in page


def test_version(run):
    assert run("--version").stdout == f"recserve {version('recserve')}\n"


def test_a_card_shows_each_background_failure_on_a_safe_line(capsys):
    card = {"name": "m", "family": "recommender", "version": 0, "live": True, "summary": "", "data": {}}
    failures = [{"task": task, "at": "noon", "detail": "No\x1b[2J room."} for task in ("fit", "counts")]
    views.card(card | {"failures": failures})
    assert capsys.readouterr().out.splitlines()[-2:] == [
        r"failed      fit, at noon: No\u001b[2J room.",
        r"failed      counts, at noon: No\u001b[2J room.",
    ]


def test_a_failed_job_is_listed_with_its_cause(run):
    Path("two.csv").write_text("x\n1\n2\n")
    job = run("fit kmeans NAME two.csv -k 5 --detach").stdout.strip()
    cause = run(f"wait {job}", 2).stderr
    detail = parsed(run(f"jobs {job} --json"))["error"]["detail"]
    assert cause.startswith("recserve: ")
    assert cause.endswith(detail[-15:].replace("`k`", "--k") + "\n")
    assert f"failed: {detail}" in run(f"jobs {job}").stdout


def test_a_card_gives_each_list_a_line_of_its_own(capsys):
    card = {"name": "m", "family": "knn", "version": 0, "live": True, "summary": "", "data": {}}
    views.card(card | {"metrics": {"accuracy": 0.5, "classes": ["a", "b"], "rows": 9}})
    assert capsys.readouterr().out.splitlines()[-2:] == ["metrics     accuracy=0.5, rows=9", " " * 12 + "classes: a, b"]


def test_lfm(run, http, name):
    assert f"{name}: lfm, version 1" in run(f"fit lfm NAME ratings.csv {QUICK} --timestamp-column null").stdout
    card = parsed(run("show NAME --json"))
    assert card == ok(http.get(f"/v1/models/{name}"))
    assert (card["params"]["factors"], card["data"]["columns"].get("timestamp")) == (2, None)

    url, line = f"/v1/lfm/{name}/recommend?user=u1&seen=include&exclude=i0&exclude=i1&exclude=i3", "recommend NAME u1"
    line += " --seen include --exclude i0,i1 --exclude '[\"i3\"]'"
    answer = ok(http.get(url))
    assert parsed(run(f"{line} --json")) == answer
    assert run(f"{line} --csv").stdout_bytes == http.get(url, headers={"accept": "text/csv"}).content
    assert column(run(line), "item") == [entry["item"] for entry in answer["items"]] != []

    assert "popular" in run("recommend NAME --user stranger").stderr
    assert column(run("recommend NAME --users u1,u2 -n 1 --seen include"), "user") == ["u1", "u2"]
    everyone = run("recommend NAME --all --json").stdout.splitlines()
    assert {json.loads(each)["user"] for each in everyone} == {row["user"] for row in RATINGS}
    assert column(run("predict NAME -", stdin="user,item\nu1,i1\nzed,i1\n"), "known") == ["true", "false"]
    assert column(run("similar NAME i1 -n 2"), "rank") == ["1", "2"]
    assert column(run("factors NAME items --limit 2"), "id") == ["i1", "i2"]
    assert cells(run("matrix NAME"))[1][0] == "u0"


@pytest.mark.parametrize("format", ["", "--csv"])
def test_rows_that_were_left_out_are_noted(run, format):
    run("fit kmeans NAME - -k 2", stdin="x,y\n0,0\n9,9\n")
    result = run(f"cluster NAME - {format}", stdin="March\n\nx,y\n1,2\n3,4\n")
    assert result.stderr.count("note: left out 1 title row") == 1
    assert len(result.stdout.splitlines()) == 3


def test_knn(run):
    assert ["label", "text", "target"] in [row[:3] for row in cells(run("inspect flowers.csv"))]
    run("fit knn NAME flowers.csv -k 1")
    assert column(run("predict NAME flowers.csv"), "prediction") == ["daisy", "tulip"] * 6
    assert "Add --csv" in run("predict NAME flowers.csv --keep label", 2).stderr
    assert "`search` is for tfidf and recommender" in run("search NAME daisy", 5).stderr
    assert column(run("neighbors NAME flowers.csv"), "neighbor") == [f"f{row}" for row in range(12)]
    assert column(run("evaluate NAME flowers.csv -k 1,3 --metric l1"), "k") == ["1", "3"]


def test_kmeans_and_its_versions(run, name):
    run("fit kmeans NAME flowers.csv --init '[[0, 9], [5, 39]]' --feature-columns petal,stem")
    assert column(run("cluster NAME flowers.csv"), "cluster") == ["0", "1"] * 6
    assert column(run("assignments NAME"), "cluster") == ["0", "1"] * 6
    assert column(run("centroids NAME"), "size") == ["6", "6"]
    job = run("fit kmeans NAME flowers.csv -k 3 --detach").stdout.strip()
    assert parsed(run(f"wait {job} --json"))["version"] == 2
    assert [job, name, "succeeded"] in cells(run("jobs"))
    assert cells(run(f"cancel {job}")) == cells(run(f"jobs {job}"))
    run("activate NAME 1")
    assert column(run("versions NAME"), "live") == ["false", "true"]
    run("plot NAME -o fit.svg")
    assert "<svg" in Path("fit.svg").read_text()
    assert "No such file" in run("plot NAME -o missing/fit.svg", 1).stderr
    run("delete NAME --version 2")
    assert [name, "kmeans", "1"] in [row[:3] for row in cells(run("models"))]
    run("delete NAME")
    assert "`recserve models`" in run("show NAME", 4).stderr


def test_tfidf(run):
    run("fit tfidf NAME notes.csv --no-phrases --stop-words built-in")
    assert column(run("search NAME rye flour"), "id") == ["bread"]
    assert column(run("similar NAME tea"), "id") == ["coffee"]
    assert column(run("keywords NAME --text 'the sourdough'"), "term") == ["sourdough"]
    assert column(run("keywords NAME --ids tea,bread -n 1"), "id") == ["tea", "bread"]
    assert set(column(run("terms NAME --limit 2"), "term")) == {"boiling", "water"}
    run("fit tfidf NAME notes.csv --stop-words rye,flour")
    nothing = run("search NAME rye flour")
    assert (nothing.stdout, nothing.stderr) == ("", "There are none.\n")


def test_recommender(run):
    run("fit recommender NAME ratings.csv --refit manual")
    run("items add NAME items.csv")
    import_id = run("events add NAME -", stdin="user,item\nvisitor,i1\n").stdout.split()[-1]
    assert column(run("events list NAME --user visitor"), "import_id") == [import_id]
    assert column(run("events imports NAME --limit 1"), "import_id") == [import_id]
    assert column(run("items attributes NAME --values 1"), "name") == ["title", "year"]
    assert column(run("items list NAME --items i2,i1 --query film"), "item") == ["i1", "i2"]
    best = run("""recommend NAME u1 --filter '{"year": 1998}' --attributes year --explain""")
    # The reason has spaces, so the columns after it cannot be counted off.
    assert (column(best, "item"), "year" in cells(best)[0], "1998" in cells(best)[1]) == (["i8"], True, True)
    assert run("why NAME u1 i8").stdout.startswith("Rank ")
    assert run("why NAME u1 i1").stdout == "Left out: seen.\n"
    assert {"i0", "i1"}.isdisjoint(column(run("together NAME i0 i1"), "item"))
    assert "i1" not in column(run("similar NAME i1"), "item")
    assert column(run("predict NAME --user u1 --items i1,i2"), "item") == ["i1", "i2"]
    assert "together" in column(run("report NAME"), "placement")
    assert sum(map(int, column(run("segments NAME"), "size"))) == len({row["user"] for row in RATINGS})
    assert "Film 1" in run("items show NAME i1").stdout
    run("items delete NAME i1")
    assert "i1" not in column(run("popular NAME"), "item")
    listed = map(json.loads, run("items list NAME --json").stdout.splitlines())
    assert [row["item"] for row in listed if row["hidden"]] == ["i1"]
    assert run("merge NAME visitor ann").stdout == "Events moved: 1.\n"
    assert ["events", "1"] in cells(run("user NAME ann"))
    assert run(f"events delete NAME --import-id {import_id}").stdout == "Events deleted: 1.\n"
    run("erase NAME u1")
    assert len(list(csv.reader(run("events list NAME --user u1 --csv").stdout.splitlines()))) == 1
    assert parsed(run("fit recommender NAME --force --json"))["promoted"]
    assert "--purge" in run("delete NAME", 5).stderr
    run("delete NAME --purge")


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fit lfm NAME missing.csv", 2, "Cannot read the file 'missing.csv'"),
        ("fit lfm NAME ratings.csv --max-iter 0", 2, "--max-iter: "),
        ("fit lfm Movies ratings.csv", 2, "cannot name a model"),
        ("popular NAME --filter {year", 2, "--filter is not valid JSON"),
        ("popular NAME --json --csv", 2, "not both"),
        ("recommend NAME ann --all", 2, "Give one of"),
        ("events delete NAME", 2, "--import-id"),
        ("models --url http://", 2, "not a server's URL"),
        ("recommend NAME ann", 4, "no model"),
    ],
)
def test_mistakes_are_named(run, line, code, message):
    result = run(line, code)
    assert message in result.stderr
    assert result.stdout == ""


def test_no_server(run):
    assert "is ready" in run("status").stdout
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for command in ("models", "status"):
            assert "`recserve serve`" in run(f"{command} --url 127.0.0.1:{closed.getsockname()[1]}", 3).stderr


def test_a_read_key_finds_the_family_too(run, tmp_path, monkeypatch):
    with Server(tmp_path / "models", api_keys="secret", read_keys="reader") as server:
        monkeypatch.setenv("RECSERVE_URL", server.url)
        assert "RECSERVE_API_KEY" in run("models", 6).stderr
        monkeypatch.setenv("RECSERVE_API_KEY", "secret")
        run(f"fit lfm NAME ratings.csv {QUICK}")
        assert "the family lfm" in run("search NAME tea", 5).stderr
        monkeypatch.setenv("RECSERVE_API_KEY", "reader")
        assert column(run("predict NAME -", stdin="user,item\nu1,i1\n"), "known") == ["true"]
        run("show NAME", 6)
