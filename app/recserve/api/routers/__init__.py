"""One `APIRouter` for each family or subject."""
