"""The merchandising rules, worked out plainly on a whole ranking. An item is a dict of attributes with its `item`."""

from collections import Counter

PAST, FUTURE = "2001-01-01", "2999-01-01"


def active(rules):
    return [rule for rule in rules if rule.get("from") != FUTURE and rule.get("until") != PAST]


def group(item):
    return item.get("style") or item["item"]


def values(item, name):
    return set(item.get("tags", [])) if name == "tags" else {item[name]} if name in item else set()


def fits(item, listed, max_per):
    if group(item) in map(group, listed):
        return False
    counts = Counter((name, value) for other in listed for name in max_per for value in values(other, name))
    return all(counts[name, value] < most for name, most in max_per.items() for value in values(item, name))


def pins(ranking, asked):
    """Each pinned item by its position. A pin whose position is taken gets the next that no pin asks for."""
    by_id, kept, positions = {item["item"]: item for item in ranking}, [], {}
    for pin in sorted(active(asked.get("pin", [])), key=lambda pin: pin["position"]):
        if pin["item"] in by_id and fits(by_id[pin["item"]], [item for _, item in kept], {}):
            kept.append((pin["position"], by_id[pin["item"]]))
    for position, item in kept:
        positions.setdefault(position, item)
    for position, item in kept:
        if item not in positions.values():
            positions[min(set(range(position, 99)) - positions.keys())] = item
    return positions


def pages(ranking, asked, n, passes):
    """The ids on each page, in no order. `ranking` has the allowed items, best first."""
    listed, waiting, max_per = [], pins(ranking, asked), asked.get("max_per", {})
    while True:
        page = [waiting.pop(position) for position in sorted(waiting) if position <= len(listed) + n]
        for promotion in [*active(asked.get("promote", [])), {"filter": {}, "slots": n}]:
            for item in ranking:
                has = sum(passes(each, promotion["filter"]) for each in page)
                is_wanted = len(page) < n and has < promotion["slots"] and passes(item, promotion["filter"])
                if is_wanted and fits(item, [*listed, *page, *waiting.values()], max_per):
                    page.append(item)
        page += [waiting.pop(position) for position in sorted(waiting)[: n - len(page)]]
        if not page:
            return
        listed += page
        yield {item["item"] for item in page}


def check_any_order(items, ranking, asked):
    """What holds for a whole list, however it was rotated, explored or diversified."""
    pinned, max_per = pins(ranking, asked), asked.get("max_per", {})
    assert all(item in ranking for item in items)
    for item in ranking:
        assert item in pinned.values() or fits(item, [each for each in items if each != item], max_per) == (
            item in items
        )
    at_the_end = [item for position, item in sorted(pinned.items()) if items[position - 1 : position] != [item]]
    assert all(item in items[len(items) - len(pinned) :] for item in at_the_end)
    assert all(items.index(item) < position for position, item in pinned.items())
