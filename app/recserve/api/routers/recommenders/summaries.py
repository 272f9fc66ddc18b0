"""The routes that sum up the stored items and events."""

from fastapi import Response

from recserve.api.openapi import ALSO_CSV, example
from recserve.api.response.tabular import listed
from recserve.api.routers.recommenders.dependencies import DataQuery, new_router
from recserve.schemas.live import summaries as schemas
from recserve.service.live.items import summary
from recserve.service.live.queries import imports

router = new_router()


@router.get(
    "/attributes", response_model=schemas.RecommenderAttributes, responses=ALSO_CSV, openapi_extra=example(values=5)
)
async def attributes(query: DataQuery, request: schemas.RecommenderAttributeQuery) -> Response:
    """Each attribute's role, kind and commonest values, and which attributes name an item."""
    catalogue, fields = query.model.catalogue, schemas.RecommenderAttribute.model_fields
    size = sum(min(request.values, len(index.values)) for index in catalogue.indexes.values())
    return await query.answer(
        request, lambda: summary.attributes(catalogue, request), layout=listed("attributes", *fields), size=size
    )


@router.get(
    "/imports", response_model=schemas.RecommenderImportPage, responses=ALSO_CSV, openapi_extra=example(min_events=2)
)
async def list_imports(query: DataQuery, request: schemas.RecommenderImportQuery) -> Response:
    """The requests that added the stored events, newest first. To undo one, delete the events of its `import_id`."""
    layout = listed("imports", *schemas.RecommenderStoredImport.model_fields)
    return await query.answer(request, lambda: imports.imports(query.model.log, request), layout=layout)
