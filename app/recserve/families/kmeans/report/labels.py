"""A short label for each cluster, of which no two are alike."""

from collections import Counter, defaultdict

import numpy as np

from recserve.data.features.encoder import Encoder
from recserve.data.text.readable import is_readable

_PARTS = 3


def label_clusters(
    encoder: Encoder,
    centroids: np.ndarray,
    deviations: np.ndarray,
    features: list[np.ndarray],
    terms: list[list[str]],
    sizes: np.ndarray,
) -> list[str]:
    """`features` and `terms` are each cluster's strongest. `centroids` are in the data's own units."""
    kinds = [encoder.columns[owner].kind for owner in encoder.owners]
    names, parts, spare = encoder.feature_names, [], []
    levels = [level for column in encoder.columns for level in column.levels or [""] * column.width]
    for cluster, chosen in enumerate(features):
        words = terms[cluster]
        # A category's code is used only where there is nothing else to say.
        readable = [at for at in chosen if kinds[at] != "category" or _names_a_category(levels[at])]
        used = readable if readable or words else chosen
        phrases = [_phrase(names[at], kinds[at], deviations[cluster, at] > 0) for at in used]
        parts.append((words[:_PARTS] + phrases[:_PARTS] or ["near the average"]) if sizes[cluster] else [])
        spare.append(words[_PARTS:] + phrases[_PARTS:])

    # Clusters with the same label get a part that only one has; failing that, the value in which they differ most;
    # and at last their numbers.
    for alike in _duplicates(parts):
        uses = Counter(part for cluster in alike for part in spare[cluster])
        for cluster in alike:
            parts[cluster] += [part for part in spare[cluster] if uses[part] == 1][:1]
    for alike in _duplicates(parts):
        gaps = np.ptp(deviations[alike], axis=0) * [kind != "category" for kind in kinds]
        if gaps.any():
            at = int(gaps.argmax())
            for cluster, value in zip(alike, _values(centroids[alike, at], kinds[at]), strict=True):
                vague = _phrase(names[at], kinds[at], deviations[cluster, at] > 0)
                if vague in parts[cluster]:
                    parts[cluster][parts[cluster].index(vague)] = f"{vague} (about {value})"
                else:
                    parts[cluster].append(f"{display_name(names[at])} about {value}")
    for alike in _duplicates(parts):
        for cluster in alike:
            parts[cluster].append(f"cluster {cluster}")
    return [", ".join(each) or "empty" for each in parts]


def display_name(feature: str) -> str:
    """The features of number lists are named by their place."""
    return f"column {feature}" if feature.isdigit() else feature


def _names_a_category(level: str) -> bool:
    """A letter alone is a size, a grade or a sex."""
    return is_readable(level) or (len(level) == 1 and level.isalpha())


def _duplicates(parts: list[list[str]]) -> list[list[int]]:
    """The groups of clusters whose labels have the same parts, in any order."""
    groups = defaultdict(list)
    for cluster, each in enumerate(parts):
        groups[frozenset(map(str.casefold, each))].append(cluster)
    return [group for label, group in groups.items() if label and len(group) > 1]


def _phrase(name: str, kind: str, above: bool) -> str:
    if kind == "category":
        return name
    words = ("early", "late") if kind == "time" else ("low", "high")
    return f"{words[int(above)]} {display_name(name)}"


def _values(values: np.ndarray, kind: str) -> list[str]:
    """With as few digits as tell them apart."""
    if kind == "time":
        return np.datetime_as_string(values.astype("datetime64[s]"), "D").tolist()
    for digits in range(2, 7):
        written = [f"{float(f'{value:.{digits}g}'):.12g}" for value in values]
        if len(set(written)) == len(written):
            break
    return written
