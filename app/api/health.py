"""Routes for orchestrators and monitoring."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from app.api.context import ContextDep
from app.api.problems import problem_of
from app.store.checks import require_ready
from facetry.errors import UnavailableError

router = APIRouter(tags=["Operations"])


@router.get("/livez")
async def live() -> dict[str, str]:
    """200 for as long as the process answers."""
    return {"status": "live"}


@router.get("/readyz")
def ready(
    context: ContextDep,
    only: Annotated[Literal["queries"] | None, Query(description="Ask only whether models can be queried.")] = None,
) -> dict[str, str]:
    """200 while the service can answer queries, and accept and run new work. Otherwise 503, with the cause."""
    context.store.database.ping()
    if not context.warm:
        raise UnavailableError("The kernels are loading. On a first start they are compiled, which takes a while.")
    if only is None:
        try:
            require_ready(context.store)
        except Exception as error:
            raise UnavailableError(problem_of(error).detail) from None
    return {"status": "ready"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(context: ContextDep) -> Response:
    """Prometheus text: queue depth, job and query times, and failures."""
    return Response(generate_latest(context.metrics), media_type=CONTENT_TYPE_LATEST)
