"""What datasets, jobs and models all need of Redis: transactions, idempotency, pages and large values."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import orjson
from redis.client import Pipeline

from app.settings import Settings
from app.store.connection import connect
from app.store.disk import ACCEPTED_MARGIN, Disk
from facetry.errors import ConflictError, FullError, InputError, NotFoundError

Value = TypeVar("Value")
Write = Callable[[Any], object]
"""Adds its commands to a transaction."""

FORMAT = 2
"""The version of everything stored: Redis's records and the blob store's files."""

# New work leaves this share of Redis's `maxmemory` free, so that running jobs can end.
RESERVED_SHARE = 0.1
# Long enough for any client's retries.
IDEMPOTENCY_SECONDS = 7 * 24 * 3600
# Redis serves nobody else while it takes in a value, so large ones go in chunks of this size.
CHUNK_BYTES = 2**22
# Gives a digest of KEYS or, if ARGV[1] is still that digest, runs the commands in ARGV[2] and gives nil.
_RUN_IF_UNCHANGED = """#!lua flags=allow-oom
local digest = ''
for _, key in ipairs(KEYS) do digest = redis.sha1hex(digest .. (redis.call('DUMP', key) or '')) end
if digest ~= ARGV[1] then return digest end
for _, command in ipairs(cjson.decode(ARGV[2])) do redis.call(unpack(command)) end
"""

INVALID_CURSOR = "cursor: is not one that this list gave. Pass an earlier page's `next`."


def key(*parts: str) -> str:
    return ":".join(("facetry", *parts))


def new_id(prefix: str) -> str:
    """Ids sort by age."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Idempotency:
    """An `Idempotency-Key`, and a digest of the request that carried it."""

    token: str
    request: str

    @property
    def key(self) -> str:
        return key("idempotency", hashlib.sha256(self.token.encode()).hexdigest())


class Database:
    def __init__(self, settings: Settings, disk: Disk) -> None:
        self.settings = settings
        self.redis = connect(settings)
        self._disk = disk

    def ping(self) -> None:
        self.redis.ping()

    def require_space(self, wanted: int = 0, margin: float = 1) -> None:
        """`margin` is how much of the reserves must stay free."""
        self._disk.require_space(wanted, margin)
        memory = self.redis.info("memory")
        if 0 < memory.get("maxmemory", 0) * (1 - margin * RESERVED_SHARE) < memory["used_memory"] + wanted:
            raise FullError("Redis is full. Delete models or jobs, or raise its `maxmemory`.")

    def transact(self, change: Callable[[Any], Value], *watched: str) -> Value:
        """Run `change(pipeline)`, which reads, calls `multi()` and writes, until no watched key has moved under it."""
        result: Value = self.redis.transaction(change, *watched, value_from_callable=True)
        return result

    def transact_even_if_full(self, change: Callable[[Any], Value], *watched: str) -> Value:
        """`transact` for the small writes that free space. `change` only adds commands, whose words must be text.

        It runs as a script, because over `maxmemory` Redis 7.0 refuses every MULTI, even one that only deletes.
        """
        digest = self.redis.eval(_RUN_IF_UNCHANGED, len(watched), *watched) if watched else ""
        while True:
            pipeline = self.redis.pipeline()
            result = change(pipeline)
            commands = orjson.dumps([list(map(str, words)) for words, _ in pipeline.command_stack])
            if (digest := self.redis.eval(_RUN_IF_UNCHANGED, len(watched), *watched, digest, commands)) is None:
                return result

    def find_repeat(self, idempotency: Idempotency | None, through: Any = None) -> str | None:
        """The id that an earlier request with this key made."""
        if idempotency is None or (stored := (through or self.redis).get(idempotency.key)) is None:
            return None
        request, id, marker = stored.decode().split()
        if request != idempotency.request:
            raise InputError("Idempotency-Key: was used for another request. Give each request a key of its own.")
        if not self.redis.exists(marker):
            raise ConflictError(f"Idempotency-Key: its first request made {id}, which has since been deleted.")
        return str(id)

    def create(self, id: str, marker: str, idempotency: Idempotency | None, write: Write) -> str:
        """Make the resource `id` by a transaction that makes the key `marker`, unless this is a repeated request."""

        def change(pipeline: Pipeline) -> str:
            # The marker is there if the connection broke after an earlier round had gone through.
            if earlier := self.find_repeat(idempotency, pipeline) or (pipeline.exists(marker) and id):
                return str(earlier)
            write(pipeline)
            if idempotency:
                pipeline.set(idempotency.key, f"{idempotency.request} {id} {marker}", ex=IDEMPOTENCY_SECONDS)
            return id

        return self.transact(change, marker, *([idempotency.key] if idempotency else []))

    def page(self, index: str, cursor: str | None, limit: int) -> tuple[list[str], str | None]:
        """Ids from an index, newest first, and the cursor of the next page."""
        if cursor and not re.fullmatch(r"[a-z]+_[0-9a-f]{24}", cursor):
            raise InputError(INVALID_CURSOR)
        found = self.redis.zrevrangebylex(index, f"({cursor}" if cursor else "+", "-", 0, limit + 1)
        ids = [id.decode() for id in found[:limit]]
        return ids, ids[-1] if len(found) > limit else None

    def read_page(
        self, index: str, cursor: str | None, limit: int, get: Callable[[str], Value]
    ) -> tuple[list[Value], str | None]:
        """A page's records, without those that are deleted while it is read."""
        ids, following = self.page(index, cursor, limit)
        records = []
        for id in ids:
            with suppress(NotFoundError):
                records.append(get(id))
        return records, following

    def chunks(self, value: str, start: int = 0) -> Iterator[bytes]:
        number = start
        while True:
            count, chunk = self.redis.hmget(value, "count", str(number))
            if count is None:
                raise NotFoundError("It was deleted while it was being read.")
            if chunk is not None:
                yield chunk
            if (number := number + 1) >= int(count):
                return


class StagedValue:
    """A large value written to a temporary key, as a hash of numbered chunks. Unless it is committed, it expires."""

    def __init__(self, database: Database, staging: str) -> None:
        self._database = database
        self._staging = staging
        self._unsent: dict[str, bytes | memoryview] = {}
        self._count = 0

    def add(self, chunk: bytes | memoryview) -> None:
        self._unsent[str(self._count)] = chunk
        self._count += 1
        if self._unsent_bytes >= CHUNK_BYTES:
            self._flush()

    def commit(self, value: str) -> Write:
        """Finish, and give the writes by which a transaction moves it all to the key `value`."""
        if len(self._unsent) == self._count:  # A small value goes in whole, which spares one wait for Redis's disk.
            fields = self._take_fields()
            return lambda pipeline: pipeline.hset(value, mapping=fields)
        self._flush()
        return lambda pipeline: pipeline.rename(self._staging, value).persist(value)

    @property
    def _unsent_bytes(self) -> int:
        return sum(map(len, self._unsent.values()))

    def _take_fields(self) -> dict[str, Any]:
        self._database.require_space(self._unsent_bytes, ACCEPTED_MARGIN)
        chunks, self._unsent = self._unsent, {}
        return {**chunks, "count": self._count}

    def _flush(self) -> None:
        pipeline = self._database.redis.pipeline().hset(self._staging, mapping=self._take_fields())
        pipeline.expire(self._staging, 2 * self._database.settings.max_job_seconds).execute()
