"""Routes for jobs. The specs that they take follow from the kinds."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from anyio import sleep, to_thread
from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.api.context import Context, ContextDep
from app.api.conventions import (
    NPY_TYPE,
    ZIP_TYPE,
    Cursor,
    IdempotencyKey,
    Limit,
    Page,
    Wait,
    attachment,
    extra_formats,
    idempotency_of,
    npy_reply,
    offset,
    page_at,
    prefers,
    set_location,
    wait_until_ended,
)
from app.store.connection import REDIS_UNAVAILABLE
from app.store.database import Idempotency
from app.store.datasets import Pin
from app.store.jobs import Job
from app.store.records import Status
from facetry.datasets import Collection, Item
from facetry.errors import ConflictError, InputError, NotFoundError, StoredError
from facetry.interchange import export_detections
from facetry.jobs import resolve_apply
from facetry.kinds import kinds
from facetry.kinds.answers import iter_records
from facetry.kinds.answers_csv import results_csv
from facetry.kinds.jobs import ApplySpec, any_spec, resolve_fit
from facetry.kinds.spec import Spec
from facetry.parameters import LabelFormat

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])

EVENT_SECONDS = 0.25
# Proxies close a stream that stays quiet for long.
PING_SECONDS = 10

_RESULT_FORMATS = extra_formats("text/csv", NPY_TYPE, ZIP_TYPE)
_DATASET = "ds_0665a1c2d3e4f5a1b2c3d4e5"
_EXAMPLES: dict[str, Any] = {
    **{kind: {"value": {"kind": kind, "dataset": _DATASET}} for kind in kinds()},
    "apply": {"value": {"kind": "apply", "dataset": _DATASET, "model": "faces", "query": "encode"}},
}
if TYPE_CHECKING:
    AnySpec = Spec | ApplySpec
else:
    AnySpec = any_spec()


@router.post("", status_code=202, responses={200: {"model": Job, "description": "It ended within `Prefer: wait`."}})
async def submit_job(
    spec: Annotated[AnySpec, Body(discriminator="kind", openapi_examples=_EXAMPLES)],
    request: Request,
    response: Response,
    context: ContextDep,
    wait: Wait,
    key: IdempotencyKey = None,
) -> Job:
    """Fit a model, or apply one. A job that can be known to fail is refused with a 422."""
    id = await to_thread.run_sync(_submit, context, spec, idempotency_of(request, key, spec.model_dump_json))
    set_location(request, response, f"/v1/jobs/{id}")
    job = await wait_until_ended(context, context.store.jobs.get, id, wait)
    response.status_code = 200 if wait and job.ended else 202
    return job


def _submit(context: Context, spec: Spec | ApplySpec, idempotency: Idempotency | None) -> str:
    if earlier := context.store.database.find_repeat(idempotency):
        return earlier
    pins = {field: _pin(context, field, id) for field, id in spec.datasets().items()}
    data = {field: _open(context, field, pin) for field, pin in pins.items()}["dataset"]
    shown: Spec | ApplySpec
    if isinstance(spec, ApplySpec):
        shown = spec = _resolve_apply(context, spec, data)
    else:
        shown = resolve_fit(spec, data, context.settings)
    asked = spec.model_dump(mode="json", exclude_unset=True)
    return context.store.jobs.submit(asked, shown.model_dump(mode="json"), pins, idempotency)


def _pin(context: Context, field: str, id: str) -> Pin:
    try:
        return context.store.datasets.pin(id)
    except NotFoundError as error:
        raise InputError(f"{field}: {error}") from error


def _open(context: Context, field: str, pin: Pin) -> Collection | None:
    try:
        return None if pin.awaited else context.store.datasets.open(pin)
    except StoredError as error:
        raise InputError(f"{field}: its ingest failed. {error}") from error


def _resolve_apply(context: Context, spec: ApplySpec, data: Collection | None) -> ApplySpec:
    """The model is pinned by its id, as its name may move before the job runs."""
    try:
        cached = context.models.get(spec.model)
    except NotFoundError as error:
        raise InputError(f"model: {error}") from error
    return resolve_apply(spec.model_copy(update={"model": cached.id}), cached.model, data)


@router.get("")
def list_jobs(
    context: ContextDep,
    status: Annotated[Status | None, Query(description="Only the jobs that have it now.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[Job]:
    """Newest first."""
    jobs, following = context.store.jobs.page(cursor, limit, status)
    return Page(items=jobs, next=following)


@router.get("/{id}")
async def get_job(id: str, context: ContextDep, wait: Wait) -> Job:
    """The job's progress or, once it has ended, its model and summary or its error."""
    return await wait_until_ended(context, context.store.jobs.get, id, wait)


@router.delete("/{id}", status_code=204)
def delete_job(id: str, context: ContextDep) -> None:
    """Stop the job if it is running, and delete it with its results. Its model stays."""
    context.store.jobs.delete(id)


@router.post("/{id}/cancel")
def cancel_job(id: str, context: ContextDep) -> Job:
    """Stop a queued or running job. One that has succeeded or failed gives a 409."""
    return context.store.jobs.cancel(id)


@router.get("/{id}/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def stream_job(id: str, context: ContextDep) -> StreamingResponse:
    """Server-sent events: the whole job as JSON each time it changes, ending with its final state."""
    first = await to_thread.run_sync(context.store.jobs.get, id)

    async def events() -> AsyncIterator[str]:
        job, sent, sent_at = first, None, time.monotonic()
        while True:
            if job != sent or time.monotonic() - sent_at > PING_SECONDS:
                yield ": ping\n\n" if job == sent else f"data: {job.model_dump_json()}\n\n"
                sent, sent_at = job, time.monotonic()
            if job.ended:
                return
            try:
                job = await _next_poll(context, id)
            except REDIS_UNAVAILABLE:
                await sleep(EVENT_SECONDS)
            except NotFoundError:
                return

    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(events(), headers=headers, media_type="text/event-stream")


async def _next_poll(context: Context, id: str) -> Job:
    """The job a moment from now. All its streams share one poll, so that a crowd of them costs no more than one."""

    def forget(poll: asyncio.Task[Job]) -> None:
        del context.job_polls[id]
        if not poll.cancelled():
            poll.exception()  # Or asyncio logs it as a fault, where every stream has left before it came.

    if id not in context.job_polls:
        context.job_polls[id] = asyncio.create_task(
            wait_until_ended(context, context.store.jobs.get, id, EVENT_SECONDS)
        )
        context.job_polls[id].add_done_callback(forget)
    return await asyncio.shield(context.job_polls[id])


@router.get("/{id}/results", response_model=Page[dict[str, Any]], responses=_RESULT_FORMATS)
def list_results(
    id: str,
    request: Request,
    context: ContextDep,
    format: Annotated[
        LabelFormat | None,
        Query(description="All the results as one file. `coco`, and `yolo` in a zip, are for those of `detect`."),
    ] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """An `apply` job's results, as its query gives them. As CSV or as the query's array, all of them at once."""
    start, results = offset(cursor), context.store.jobs.results(id)

    def records() -> Iterator[dict[str, Any]]:
        return iter_records(results.batches())

    if format in ("coco", "yolo"):
        name, media_type = (f"{id}.json", "application/json") if format == "coco" else (f"{id}.zip", ZIP_TYPE)
        return attachment(name, export_detections(records, _applied_to(context, id), format), media_type)
    if format or prefers(request, "text/csv"):
        return attachment(f"{id}.csv", results_csv(results.batches), "text/csv")
    if prefers(request, NPY_TYPE):
        with context.building_array:
            return npy_reply(id, results.array())
    return page_at(start, limit, list(iter_records(results.batches(start, start + limit + 1))))


def _applied_to(context: Context, job: str) -> list[Item]:
    with suppress(NotFoundError):
        if data := context.store.datasets.ingested(context.store.jobs.get(job).spec["dataset"]):
            return list(data)
    raise ConflictError("format: needs the sizes of the job's images, which have been deleted. Give csv.")
