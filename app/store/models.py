"""Models and their names. A model appears in one transaction, so it is whole or absent."""

import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import numpy as np
import orjson
from numpy.lib import format as npy
from pydantic import BaseModel, Field

from app.store.database import CHUNK_BYTES, Database, Idempotency, StagedValue, Write, key, new_id, now
from app.store.redis_log import schedule_purge
from facetry.core.types import Array
from facetry.errors import NotFoundError
from facetry.export import Header, SavedModel, to_json

_INDEX = key("models")
_NAMES = key("names")


class ModelRecord(BaseModel):
    id: str = Field(examples=["mdl_0665a1c2d3e4f5a1b2c3d4e5"])
    name: str | None = Field(description="The newest of `names`.", examples=["faces"])
    names: list[str] = Field(description="Every name that means this model.", examples=[["faces"]])
    kind: str = Field(examples=["archetypes"])
    spec: dict[str, Any]
    summary: dict[str, Any]
    arrays: list[str] = Field(examples=[["components", "coefficients"]])
    figures: list[str] = Field(examples=[["components", "loss"]])
    queries: list[str] = Field(examples=[["encode", "reconstruct", "similar"]])
    rankings: list[str] = Field([], description="How the `items` route can rank the training items.")
    job: str | None = Field(None, description="The id of the job that fitted it. An imported model has none.")
    created_at: datetime


def _model_key(id: str) -> str:
    return key("model", id)


def _arrays_key(id: str) -> str:
    return key("arrays", id)


def _name_history_key(id: str) -> str:
    """Every name that a model has had, oldest first. Some may now mean another model."""
    return key("taken", id)


def _missing(ref: str) -> NotFoundError:
    return NotFoundError(f"There is no model {ref!r}. GET /v1/models lists them.")


class Models:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._redis = database.redis

    def stage(
        self, staging: str, model: SavedModel, listing: dict[str, list[str]], job: str | None = None
    ) -> tuple[str, Write]:
        """Write a model's arrays to `staging`. Gives its id, and the commands that publish it in a transaction."""
        id = new_id("mdl")
        staged = StagedValue(self._database, staging)
        for chunk in _as_npy(model.arrays.values()):
            staged.add(chunk)
        commit = staged.commit(_arrays_key(id))
        header = model.header
        shown = {"kind": header.kind, "spec": header.spec, "summary": header.summary, "created_at": now(), **listing}
        fields = {
            "shown": to_json(shown | {"job": job}),
            "state": to_json(header.state),
            "arrays": to_json(list(model.arrays)),
            "format": header.format,
        }

        def write(pipeline: Any) -> None:
            commit(pipeline)
            pipeline.hset(_model_key(id), mapping=fields).zadd(_INDEX, {id: 0})
            if name := header.spec.get("name"):
                _assign_name(pipeline, id, name)

        return id, write

    def add(self, model: SavedModel, listing: dict[str, list[str]], idempotency: Idempotency | None) -> str:
        if earlier := self._database.find_repeat(idempotency):
            return earlier
        self._database.require_space()
        staging = key("staging", new_id("import"))
        try:
            id, publish = self.stage(staging, model, listing)

            def write(pipeline: Any) -> None:
                pipeline.multi()
                publish(pipeline)

            return self._database.create(id, _model_key(id), idempotency, write)
        finally:
            self._redis.unlink(staging)

    def resolve(self, ref: str) -> str:
        """The id of the model with this id or, failing that, this name."""
        if ref.startswith("mdl_") and self._redis.exists(_model_key(ref)):
            return ref
        if (id := self._redis.hget(_NAMES, ref)) is None:
            raise _missing(ref)
        return str(id.decode())

    async def resolve_async(self, client: Any, ref: str) -> str | None:
        """`resolve` through an asyncio client, with None for a missing model."""
        if ref.startswith("mdl_") and await client.exists(_model_key(ref)):
            return ref
        id = await client.hget(_NAMES, ref)
        return id.decode() if id else None

    def get(self, id: str) -> ModelRecord:
        if (shown := self._redis.hget(_model_key(id), "shown")) is None:
            raise _missing(id)
        names = self._names(id)
        return ModelRecord(id=id, name=names[-1] if names else None, names=names, **orjson.loads(shown))

    def page(self, cursor: str | None, limit: int) -> tuple[list[ModelRecord], str | None]:
        return self._database.read_page(_INDEX, cursor, limit, self.get)

    def load(self, id: str) -> SavedModel:
        *fields, format = self._redis.hmget(_model_key(id), "shown", "state", "arrays", "format")
        if None in fields:
            raise _missing(id)
        shown, state, names = map(orjson.loads, fields)
        stream: Any = _ChunkStream(self._database.chunks(_arrays_key(id)))
        header = Header(format=int(format or 1), state=state, **shown)
        return SavedModel(header, {name: npy.read_array(stream, allow_pickle=False) for name in names})

    def move_name(self, id: str, name: str) -> None:
        def change(pipeline: Any) -> None:
            if not pipeline.exists(_model_key(id)):
                raise _missing(id)
            pipeline.multi()
            _assign_name(pipeline, id, name)

        self._database.transact(change, _model_key(id))

    def free_names(self, id: str, name: str | None) -> None:
        """This name of the model's, or all of them."""

        def change(pipeline: Any) -> None:
            for each in self._names(id):
                if name in (None, each):
                    pipeline.hdel(_NAMES, each).lrem(_name_history_key(id), 0, each)

        self._database.transact_even_if_full(change, _NAMES)

    def delete(self, id: str) -> None:
        def change(pipeline: Any) -> None:
            names = self._names(id)
            pipeline.unlink(_model_key(id), _arrays_key(id), _name_history_key(id)).zrem(_INDEX, id)
            schedule_purge(pipeline)
            if names:
                pipeline.hdel(_NAMES, *names)

        self._database.transact_even_if_full(change, _NAMES)

    def _names(self, id: str) -> list[str]:
        history = self._redis.lrange(_name_history_key(id), 0, -1)
        holders = self._redis.hmget(_NAMES, history) if history else []
        return [name.decode() for name, holder in zip(history, holders, strict=True) if holder == id.encode()]


class _ChunkStream:
    """Reads chunks as one file, and holds one at a time. A read may be short."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._chunk = io.BytesIO()

    def read(self, size: int) -> bytes:
        if (data := self._chunk.read(size)) or not size:
            return data
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.read(size)


def _as_npy(arrays: Iterable[Array]) -> Iterator[bytes]:
    """One .npy after another, in chunks: a copy of the whole would take as long as storing it does."""
    buffer = io.BytesIO()
    for array in (np.asarray(each, order="C") for each in arrays):
        npy.write_array_header_1_0(buffer, npy.header_data_from_array_1_0(array))
        data = array.reshape(-1).view(np.uint8)
        for start in range(0, len(data), CHUNK_BYTES):
            buffer.write(data[start : start + CHUNK_BYTES].data)
            if buffer.tell() >= CHUNK_BYTES:
                yield buffer.getvalue()
                buffer = io.BytesIO()
    yield buffer.getvalue()


def _assign_name(pipeline: Any, id: str, name: str) -> None:
    pipeline.hset(_NAMES, name, id).lrem(_name_history_key(id), 0, name).rpush(_name_history_key(id), name)
