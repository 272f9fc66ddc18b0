"""Erasing a user from every recommender, and finding the fitted models that hold their id."""

from collections.abc import Callable
from contextlib import suppress

from recserve.errors import Damaged, NotFound
from recserve.schemas.credentials import ErasedUser
from recserve.service.core import Service
from recserve.service.live.loading.stored import FAMILY_NAME
from recserve.store.sql import model_versions
from recserve.store.sql.model_versions import Version


def erase_everywhere(service: Service, user: str, is_visible: Callable[[str], bool]) -> ErasedUser:
    """Only the models whose name `is_visible` are changed or named. After a failure, it is safe to call again."""
    with service.store.database.read() as connection:
        versions = [version for version in model_versions.all_versions(connection) if is_visible(version.name)]
    erased_from, still_in = [], list[str]()
    for name in dict.fromkeys(version.name for version in versions if version.family == FAMILY_NAME):
        # It may have been deleted meanwhile.
        with suppress(NotFound):
            service.recommenders.writer(name).erase([user])
            erased_from.append(name)
    for version in versions:
        if version.family != FAMILY_NAME and version.name not in still_in and _holds(service, version, user):
            still_in.append(version.name)
    return ErasedUser(erased_from=erased_from, still_in=still_in)


def _holds(service: Service, version: Version, user: str) -> bool:
    """Whether the id is one of a latent-factor model's users, or the id of a row of another family's model."""
    has_users = version.family == "lfm"
    if not has_users and not version.card.data["columns"].get("id"):
        return False
    live = service.registry.peek(version.name)
    try:
        model = live.model if live and live.version.artefact == version.artefact else service.registry.load(version)
    except Damaged:
        # What is left of the file may hold the id.
        return True
    return bool((model.users if has_users else model.ids).find_once([user])[0] >= 0)
