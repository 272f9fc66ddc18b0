"""The report's totals against a plain list of what was served."""

import random
from collections import Counter
from contextlib import closing

import pytest
from alembic import command, config
from sqlalchemy import func, select, text

from recserve.settings import Settings
from recserve.store.events import served
from recserve.store.events.served import BUCKETS, LAST_SEEN, LISTS, ORIGIN_BITS, SEEN, Arm, CountKey
from recserve.store.sql.database import MIGRATIONS
from recserve.store.sql.tables import served_lists, served_totals
from recserve.store.store import Store

KEY, FIRST_DAY, DAYS, VARIANT = 7, 20_000, 150, 10
LAST_DAY = FIRST_DAY + DAYS - 1


@pytest.fixture
def database(tmp_path, place):
    with closing(Store.of(Settings(models=tmp_path, **place())).database) as one:
        yield one


def some_lists(draw, people, day, arms):
    chosen = draw.choices(people, k=6)
    return [CountKey(each, draw.randrange(2), draw.choice(arms), each & ORIGIN_BITS, day) for each in chosen]


def check(connection, lists):
    def users(rows):
        return len({(row.person, row.arm == VARIANT and row.origin) for row in rows if row.arm != Arm.OUTSIDE})

    for first_day in range(FIRST_DAY, LAST_DAY + 1, 7):
        recent, totals = (
            [row for row in lists if row.day >= first_day],
            served.totals(connection, KEY, first_day, LAST_DAY),
        )
        assert totals.keys() == {(row.placement, row.arm) for row in recent}
        for series, total in totals.items():
            rows = [row for row in recent if (row.placement, row.arm) == series]
            assert Counter(dict(enumerate(total[LISTS].tolist()))) == Counter(row.origin % BUCKETS for row in rows)
            assert total[LAST_SEEN].sum() == users(rows)
    for day, totals in served.daily_totals(connection, KEY, FIRST_DAY).items():
        for series, total in totals.items():
            assert total[SEEN].sum() == users(
                row for row in lists if (row.placement, row.arm, row.day) == (*series, day)
            )


def test_totals_follow_lists_merges_and_erasures(database):
    draw, lists = random.Random(0), []
    people = [draw.getrandbits(63) for _ in range(25)]
    database.migrate()
    with database.write() as connection:
        for day in range(FIRST_DAY, LAST_DAY + 1):
            # Another server may store the lists of an earlier day late.
            for served_on in (day, max(day - draw.randrange(3), FIRST_DAY)):
                lists += (new := some_lists(draw, people, served_on, [*map(int, Arm), VARIANT]))
                served.add_lists(connection, KEY, Counter(new))
            if day % 15 == 0:
                visitor, account, erased = draw.sample(people, 3)
                served.move_user(connection, KEY, visitor, account)
                served.move_user(connection, KEY, erased, None)
                lists = [row._replace(person=account) if row.person == visitor else row for row in lists]
                lists = [row for row in lists if row.person != erased]
        check(connection, lists)

        assert served.forget_before(connection, KEY, FIRST_DAY + 70)
        for table in (served_lists, served_totals):
            assert connection.scalar(select(func.min(table.c.day))) == FIRST_DAY + 70


def test_the_counts_of_the_release_are_added_up(database):
    draw = random.Random(0)
    people = [draw.getrandbits(63) for _ in range(25)]
    lists = [row for day in range(FIRST_DAY, LAST_DAY + 1) for row in some_lists(draw, people, day, [0, 1, 2])] * 2
    with database.write() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(settings, "0003")
        connection.execute(text("INSERT INTO models (name, family, last_version) VALUES ('shop', 'recommender', 0)"))
        columns = "name, key, settings, separators, events, revision, fitted_revision, paused"
        connection.execute(
            text(f"INSERT INTO recommenders ({columns}) VALUES ('shop', {KEY}, '{{}}', '{{}}', 0, 0, 0, false)")
        )
        connection.execute(
            text(f"INSERT INTO served_lists VALUES ({KEY}, :day, :placement, :arm, :person, 1)"),
            [row._asdict() for row in lists],
        )
        connection.execute(
            text(f"INSERT INTO shown_items VALUES ({KEY}, :day, 0, :name, :bitmap)"),
            [
                {"day": FIRST_DAY + at, "name": b"home", "bitmap": (1 << at).to_bytes(20, "little")}
                for at in range(DAYS)
            ],
        )
    database.migrate()
    with database.write() as connection:
        check(connection, lists)
        assert served.shown(connection, KEY, FIRST_DAY + 5, LAST_DAY) == {"home": 2**DAYS - 2**5}
        served.move_user(connection, KEY, people[0], None)
        check(connection, [row for row in lists if row.person != people[0]])
