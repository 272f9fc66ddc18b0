"""The live recommender's routes."""

from fastapi import APIRouter

from recserve.api.routers.recommenders import audiences, lists, placements, records, search, summaries, tokens, writes
from recserve.api.routers.recommenders.dependencies import TAG

__all__ = ["TAG", "router"]

# In the order in which the docs page runs their examples.
_MODULES = (writes, lists, search, audiences, placements, tokens, summaries, records)
router = APIRouter(routes=[route for module in _MODULES for route in module.router.routes])
