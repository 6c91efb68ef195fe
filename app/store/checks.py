"""What must hold before a process starts, and for the service to be ready."""

from contextlib import suppress
from typing import Any

import redis

from app.store import Store
from app.store.database import FORMAT, key, new_id
from app.store.segments import UPLOAD
from app.store.tasks import ENDED_CHANNEL
from facetry.errors import ConflictError, UnavailableError

OLDEST_REDIS = 7
_FORMAT = key("format")
_BLOB_STORE = key("blob-store")
"""The mark of the blob store that holds this Redis's datasets."""
# Format 1 marked no bucket, and kept this in place of a mark.
_UNMARKED_BUCKET = b"remote"
# Writes nothing, but a script with flags is refused up front wherever a write would be.
_WRITE_PROBE = "#!lua flags=allow-oom\nreturn 1"
# From then on an earlier release refuses the data, which it would misread. Gives the format that was stored.
_RAISE_FORMAT = """#!lua flags=allow-oom
local stored = tonumber(redis.call("GET", KEYS[1]) or 0)
if stored < tonumber(ARGV[1]) then redis.call("SET", KEYS[1], ARGV[1]) end
return stored"""


def verify(store: Store) -> None:
    """Refuse storage that could lose data or would break later, and data that this release could misread."""
    try:
        _verify_redis(store.database.redis)
    except (redis.ResponseError, redis.AuthenticationError) as error:
        raise ConflictError(
            f"Redis refuses Facetry ({error}). Check FACETRY_REDIS_URL, and its user's rights in docs/operations.md."
        ) from error
    store.blobs.check_access()
    _verify_blob_store(store)


def require_ready(store: Store) -> None:
    """Raises whatever would stop a new upload or job from being accepted and run."""
    store.database.redis.eval(_WRITE_PROBE, 0)
    store.tasks.require_capacity()
    _verify_blob_store(store)
    store.blobs.disk.require_writable()
    if not store.tasks.has_workers():
        raise UnavailableError("No worker is running, so uploads and jobs would wait. Start `facetry worker`.")


def _verify_redis(client: Any) -> None:
    state = client.info()
    if int((version := str(state["redis_version"])).split(".")[0]) < OLDEST_REDIS:
        raise ConflictError(f"Redis is version {version}, and Facetry needs {OLDEST_REDIS} or later. Upgrade it.")
    if state.get("cluster_enabled"):
        raise ConflictError("Redis is a cluster, which cannot run Facetry's transactions. Give a single primary.")
    if (policy := state.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise ConflictError(f"Redis may evict keys ({policy}). Set its `maxmemory-policy` to `noeviction`.")
    client.eval("return 1", 1, "rq:queues")
    client.publish(ENDED_CHANNEL, "")
    with suppress(redis.OutOfMemoryError), client.pubsub() as subscription:  # Redis 8 refuses this while it is full.
        subscription.subscribe(ENDED_CHANNEL)
        subscription.get_message(timeout=None)
    if (stored := client.eval(_RAISE_FORMAT, 1, _FORMAT, FORMAT)) > FORMAT:
        raise ConflictError(f"The data has format {stored}, and this release reads {FORMAT}. Upgrade Facetry.")


def _verify_blob_store(store: Store) -> None:
    """Refuse another blob store than the one that this Redis's datasets are in. The first to hold them is marked."""
    client = store.database.redis

    def mark_if_unmarked(pipeline: Any) -> None:
        if pipeline.get(_BLOB_STORE) in (None, _UNMARKED_BUCKET):
            segment = store.datasets.newest_segment()
            if segment is None or store.blobs.exists(f"{segment}/{UPLOAD}"):
                store.blobs.mark(mark := new_id("store"))
                pipeline.multi()
                pipeline.set(_BLOB_STORE, mark)

    if client.get(_BLOB_STORE) in (None, _UNMARKED_BUCKET):
        store.database.transact(mark_if_unmarked, _BLOB_STORE)
    if not store.blobs.has_mark((client.get(_BLOB_STORE) or _UNMARKED_BUCKET).decode()):
        raise ConflictError(
            "This Redis belongs to another blob store. Give its FACETRY_BLOB_URL or FACETRY_DATA_DIR. "
            f"If you have moved the blobs on purpose, delete the Redis key {_BLOB_STORE}."
        )
