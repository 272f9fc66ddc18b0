"""A fit that chooses its own parameters, and what the choosing costs."""

from typing import Any

from benchmarks.calls import Call
from benchmarks.harness import Row, best_of
from benchmarks.report import cost, figure


def cost_of_choosing(work: str, fit: Call, card: dict[str, Any], seconds: float) -> Row:
    """Beside the same fit with the parameters on its card given."""
    chosen = {name: value for name, value in card["params"].items() if value is not None}
    given = best_of(1, fit.model.call("fit", fit.data, **chosen | fit.fields))
    measured = f"{figure(seconds)} s, {seconds / given:.1f}× the {figure(given)} s with them given"
    return cost(f"Choosing: {work}", measured, "10× or 10 s", seconds <= max(10 * given, 10))
