"""Placements from the command line, and so through the client."""

import json


def test_placements_and_their_report(run):
    run("configure NAME --refit manual")
    run("events add NAME ratings.csv")
    run("""placements save NAME 'a page?' --n 2 --variants '{"old": {}, "new": {"n": 3}}'""")
    assert json.loads(run("placements show NAME 'a page?' --json").stdout)["variants"] == {"old": {}, "new": {"n": 3}}
    assert "old, new" in run("placements list NAME").stdout
    assert len(json.loads(run("popular NAME --placement 'a page?' --variant new --json").stdout)["items"]) == 3
    run("popular NAME --placement 'a page?' --user u1")
    report = run("report NAME --by day").stdout
    assert ("It is too early to tell" in report, "a page?, by day:" in report) == (True, True)
    assert len(run("report NAME --csv").stdout.splitlines()) == 4
    run("placements delete NAME 'a page?' --yes")
    assert json.loads(run("placements list NAME --json").stdout) == {"placements": []}


def test_the_report_takes_several_goals(run):
    run("""configure NAME --event-weights '{"view": 1, "buy": 4}'""")
    run("report NAME --goal buy,view")
    assert "'sale'" in run("report NAME --goal buy,sale", code=2).output
