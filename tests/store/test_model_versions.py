import tempfile
from contextlib import closing
from uuid import uuid4

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recserve.errors import Conflict, NotFound
from recserve.settings import Settings
from recserve.store.files.artefacts import Artefact
from recserve.store.sql import model_versions
from recserve.store.sql.tables import metadata
from recserve.store.store import Store
from tests.fits import blank_card


def migrated(folder, place):
    store = Store.of(Settings(models=folder, **place()))
    store.prepare()
    return closing(store.database)


def test_the_migrations_build_the_tables_that_the_code_uses(tmp_path, place):
    with migrated(tmp_path, place) as database, database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_from_a_later_release_is_left_alone(tmp_path, place):
    with migrated(tmp_path, place) as database:
        with database.write() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(Conflict, match="later release"):
            database.migrate()


STEPS = st.tuples(
    st.sampled_from(["add", "add", "activate", "delete", "crash"]), st.sampled_from("ab"), st.integers(1, 4)
)


@settings(derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(steps=st.lists(STEPS, min_size=5, max_size=25))
def test_the_versions_follow_a_plain_model(place, steps):
    stored, live = {"a": [], "b": []}, {}
    with tempfile.TemporaryDirectory() as folder, migrated(folder, place) as database:
        for step, name, number in steps:
            possible = {"add": True, "crash": False, "activate": number in stored[name], "delete": bool(stored[name])}[
                step
            ]
            try:
                with database.write() as connection:
                    apply(connection, step, name, number)
            except (NotFound, InterruptedError):
                assert not possible
            else:
                assert possible
                if step == "add":
                    live[name] = max(stored[name], default=0) + 1
                    stored[name] = [live[name], *stored[name][:2]]
                elif step == "activate":
                    live[name] = number
                else:
                    stored[name] = []
            with database.read() as connection:
                found = [(each.name, each.number, each.card.live) for each in model_versions.all_versions(connection)]
            assert found == [(name, number, live[name] == number) for name in "ab" for number in stored[name]]


def apply(connection, step, name, number):
    if step == "activate":
        model_versions.set_live(connection, name, model_versions.version(connection, name, number).number)
    elif step == "delete":
        model_versions.delete_model(connection, name)
    else:
        added = model_versions.add_version(
            connection, blank_card(name, "knn", True), Artefact(uuid4().hex, "0" * 64, 1)
        )
        model_versions.prune(connection, name, 2, [added.number])
        if step == "crash":
            raise InterruptedError
