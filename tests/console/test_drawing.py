"""Pictures are measured as a browser draws them, with its own fonts."""

from itertools import combinations

import numpy as np
import pytest

from recserve.api.response.plots import draw
from recserve.families.panels import Bars, Grid, Lines, Scatter

# Each label as the four corners of its box, which may be slanted.
CORNERS = """() => [...document.querySelectorAll("text")].map((text) => {
    const {x, y, width, height} = text.getBBox(), edge = height / 5;
    const corners = [[x, y + edge], [x + width, y + edge], [x + width, y + height - edge], [x, y + height - edge]];
    const placed = corners.map((corner) => new DOMPoint(...corner).matrixTransform(text.getScreenCTM()));
    return [text.textContent, placed.map((point) => [point.x, point.y])];
})"""


def overlap(one, other):
    """Two rectangles are apart if their shadows on one of their edges are."""
    edges = [box[corner] - box[0] for box in (one, other) for corner in (1, 3)]
    return all(
        (one @ edge).max() > (other @ edge).min() and (other @ edge).max() > (one @ edge).min() for edge in edges
    )


@pytest.mark.parametrize(
    ("word", "count"),
    [("家用电器和厨房用品" * 5, 6), ("家用电器", 50), ("Kitchen <b> $ware$ " * 5, 12)],
    ids=["long Chinese", "many", "long Latin"],
)
def test_labels_stay_in_the_picture_and_apart(browser, word, count):
    labels = [f"{number} {word}" for number in range(count)]
    points = np.array([[0, 0], [0.5, 0.5], [0.9, 0.5], [1, 1], [0, 1]])
    svg = draw(
        [
            Lines(word, word, word, {word: ([1, 2, 3], [1, 4, 9])}),
            Grid(word, word, word, labels, np.eye(count, dtype=int) * 123_456),
            Bars(word, word, labels[:25], range(len(labels[:25]))),
            Scatter(word, word, word, points, labels=labels[:5]),
        ]
    )
    page = browser.new_page()
    page.set_content(svg.decode())
    frame = page.locator("svg").bounding_box()
    boxes = [(text, np.array(corners) - (frame["x"], frame["y"])) for text, corners in page.evaluate(CORNERS)]
    page.close()
    assert sum(word[:4] in text for text, _ in boxes) > 2 * count
    assert [text for text, box in boxes if (box < 0).any() or (box > (frame["width"], frame["height"])).any()] == []
    assert [(one[0], other[0]) for one, other in combinations(boxes, 2) if overlap(one[1], other[1])] == []
