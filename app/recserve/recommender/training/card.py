"""What a version's card says of its data and of how well it does."""

from typing import Any

import numpy as np

from recserve.data.messages import counted
from recserve.recommender.state.content import Content
from recserve.recommender.training.log import TrainingLog


def describe_data(log: TrainingLog, content: Content) -> dict[str, Any]:
    notes = []
    if not log.ordered:
        notes.append("Too few events are put in order by a given time, so what comes next and trends were not learned.")
    if not content.describes:
        notes.append("No item has attributes that describe it, so an item cannot be recommended until it has events.")
    if unused := int(np.count_nonzero(~log.liked)):
        notes.append(f"{counted(unused, 'event')} attract nothing: negative, weighted 0, or on an item rated low.")
    if len(log.guests):
        notes.append(f"Guests made {counted(len(log.guests), 'event')}, which count for baskets and popularity only.")
    rows = len(log.events) + len(log.guests)
    return {"rows": rows, "users": log.shape[0], "items": log.shape[1], "columns": {}, "notes": notes}


def _verdict(metrics: dict[str, Any]) -> list[str]:
    """What a reader who knows no metric should take away."""
    if not metrics["better_or_equal"]:
        return ["This version predicts recent events worse than the live version does."]
    for task, goal, baseline, named in (
        ("", "go on to choose", "counters", "a live count of what is popular and what came next"),
        ("", "go on to choose", "popular", "a list of popular items"),
        ("repeat_", "choose again", "frequent", "a list of their most frequent items"),
    ):
        if f"{task}{baseline}_ndcg" not in metrics:
            continue
        if not metrics[f"{task}beats_{baseline}"]:
            return [f"Its lists do not yet predict what users {goal} better than {named} does."]
        gain = metrics[f"{task}ndcg"] / max(metrics[f"{task}{baseline}_ndcg"], 1e-9)
        return [f"Its lists predict what users {goal} {_in_words(gain)} {named}."]
    return []


def _in_words(gain: float) -> str:
    if gain < 2:
        return f"{gain - 1:.0%} better than"
    return "far better than" if gain > 100 else f"{gain:.1f} times as well as"


def summarize(metrics: dict[str, Any], has_live: bool) -> str:
    if "blend_cases" not in metrics:
        return "There are too few events to hold any out, so the blend has default weights and was not validated."
    sentences = [
        *_verdict(metrics),
        f"The blend was learned on {metrics['blend_cases']:,} held-out cases, and is scored on others.",
    ]
    if metrics.get("replayed"):
        sentences.append("Those come from a replay of the end of the log, in which only the past was known.")
    for task, goal, baseline, named in (
        ("", "items new to the user", "counters", "the best live counter"),
        ("", "items new to the user", "popular", "popular items"),
        ("repeat_", "repeats", "frequent", "the user's most frequent items"),
        ("together_", "completing a basket", "popular", "popular items"),
    ):
        if f"{task}{baseline}_ndcg" in metrics:
            doubt = "" if metrics[f"{task}beats_{baseline}"] else ", so it is not clearly better"
            sentences.append(
                f"For {goal}, NDCG@10 is {metrics[f'{task}ndcg']:.3f} against "
                f"{metrics[f'{task}{baseline}_ndcg']:.3f} for {named}{doubt}."
            )
    if "live_ndcg" in metrics:
        sentences.append(
            f"On {counted(metrics['compared_cases'], 'case')} that neither trained on, it scores "
            f"{metrics['candidate_ndcg']:.3f} and the live version {metrics['live_ndcg']:.3f}, so it is "
            + ("not clearly worse." if metrics["better_or_equal"] else "worse.")
        )
    elif has_live:
        sentences.append("No held-out event is new to the live version, so the two were not compared.")
    if "rmse" in metrics:
        sentences.append(
            f"The RMSE of ratings is {metrics['rmse']:.3g}, against {metrics['baseline_rmse']:.3g} for averages."
        )
    return " ".join(sentences)
