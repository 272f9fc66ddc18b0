"""The attributes that a recommender knows, and the role of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from recserve.recommender.state.lazy import lazy
from recserve.schemas.base import Role
from recserve.schemas.live.recommender_data import folded

# What an attribute that was inferred to have this role becomes, once the user gives the role to another.
_DISPLACED: dict[Role, Role] = {"title": "content", "group": "filter"}


@dataclass(frozen=True)
class Schema:
    """Immutable. Each write of items or settings makes the next one."""

    inferred: Mapping[str, Role | None] = field(default_factory=dict)
    """Every attribute that was ever posted, as first spelled. The role is None until it has had a value."""
    declared: Mapping[str, Role | None] = field(default_factory=dict)
    """The user's choices, in any spelling. They override the inferred roles."""

    @lazy
    def roles(self) -> dict[str, Role]:
        """The role in force for each attribute that has one. Declared ones come first."""
        roles = {self.find(name) or name: role for name, role in self.declared.items() if role}
        displaced = {role: _DISPLACED[role] for role in roles.values() if role in _DISPLACED}
        return roles | {
            name: displaced.get(role, role) for name, role in self.inferred.items() if role and name not in roles
        }

    @lazy
    def title(self) -> str | None:
        """The attribute that names an item."""
        return next(iter(self.named("title")), None)

    @lazy
    def vectors(self) -> list[str]:
        return sorted(self.named("vector"))

    @lazy
    def private(self) -> frozenset[str]:
        """Those that only an API key or a saved placement may use."""
        return frozenset(self.named("private"))

    def named(self, *roles: Role) -> list[str]:
        """The attributes that have any of these roles."""
        if (names := self._named.get(roles)) is None:
            names = self._named[roles] = [name for name, role in self.roles.items() if role in roles]
        return names

    @lazy
    def parents(self) -> frozenset[str]:
        """The objects whose fields are attributes, such as `stock` of `stock.berlin`."""
        return frozenset(name.partition(".")[0] for name in self.inferred if "." in name)

    def find(self, name: str) -> str | None:
        """The posted attribute of this name, but for case and spacing."""
        return name if name in self.inferred else self.spellings.get(folded(name))

    @lazy
    def spellings(self) -> dict[str, str]:
        """Each posted attribute, by its `folded` name."""
        return {folded(name): name for name in reversed(list(self.inferred))}

    @lazy
    def _named(self) -> dict[tuple[Role, ...], list[str]]:
        return {}
