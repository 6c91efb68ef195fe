"""Work for the workers: an ingest, a job or a job's shard. Each ends exactly once, whatever is killed and whenever.

Our record is authoritative, and RQ carries one attempt at a time. An attempt may change the record only while it is the
current one, so a worker that was taken for dead can never overwrite its successor's result.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import orjson

from app.store.database import Database, Write, key, now
from app.store.queues import LONG_INGESTS, LONG_JOBS, QUEUES, Queues
from app.store.records import SHARD, Attempt, Progress, Status, Task
from app.store.redis_log import schedule_purge
from facetry.errors import Problem, UnavailableError
from facetry.export import to_json

ENDED_CHANNEL = key("changes")
"""The channel on which the id of a job or dataset is published when one of its tasks ends."""
TRIES = 3
_OPEN = key("open")
_OPEN_SHARDS = key("open-shards")
_TOTALS = key("totals")
# Heartbeats stay out of Redis's log: they need not survive, and other requests would wait for the disk behind each.
_HEARTBEAT = """
redis.set_repl(redis.REPL_NONE)
redis.call('HINCRBY', KEYS[1], 'beats', 1)
if ARGV[1] then redis.call('HSET', KEYS[1], 'progress', ARGV[1]) end
redis.call('EXPIRE', KEYS[1], 3600)
"""
_WORKERS_ALIVE = key("workers-alive")
_WORKERS_HEARTBEAT = "redis.set_repl(redis.REPL_NONE) redis.call('SET', KEYS[1], 1, 'EX', ARGV[1])"


class TaskStatistics(NamedTuple):
    queued: int
    open: int
    ended: dict[tuple[str, str], tuple[int, float]]
    """The count and the total seconds of ended tasks, by kind and status."""


def task_key(id: str) -> str:
    return key("task", id)


def shard_keys(id: str) -> tuple[str, str]:
    """Where a shard leaves its results and its score for its job."""
    return key("shard-results", id), key("shard-score", id)


def _open_sets(task: Task) -> list[str]:
    return [_OPEN_SHARDS if task.kind == SHARD else _OPEN, *task.holds]


class Tasks:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._redis = database.redis
        self.queues = Queues(database.redis)

    def get(self, ids: Sequence[str]) -> list[Task | None]:
        return (
            [stored and Task.model_validate_json(stored) for stored in self._redis.mget(map(task_key, ids))]
            if ids
            else []
        )

    def open_ids(self) -> set[str]:
        return {id.decode() for id in self._redis.smembers(_OPEN)}

    def require_capacity(self) -> None:
        """Refuse new work while there is too much, or no room for it."""
        if (waiting := self._redis.scard(_OPEN)) >= (limit := self._database.settings.max_queue_length):
            raise UnavailableError(
                f"{waiting:,} tasks are waiting, and FACETRY_MAX_QUEUE_LENGTH is {limit:,}. Retry later."
            )
        self._database.require_space()

    def add(self, pipeline: Any, task: Task) -> None:
        """Begin the writes of a transaction with a new task, queued unless it needs an ingest that is still open."""
        if task.needs:
            pipeline.watch(*map(task_key, task.needs))
        ready = self._ready(task)
        pipeline.multi()
        self.write_new(pipeline, task, ready)

    def write_new(self, pipeline: Any, task: Task, ready: bool = True) -> None:
        for holder in _open_sets(task):
            pipeline.sadd(holder, task.id)
        task.attempt = 0
        if ready:
            self._enqueue(pipeline, task)
        self._save(pipeline, task)

    def enqueue_if_ready(self, id: str) -> None:
        """Queue a task whose needs have ended. If one failed, the task's worker passes that failure on."""

        def change(pipeline: Any, task: Task) -> None:
            self._enqueue(pipeline, task)

        self._change(id, lambda task: task.attempt == 0 and self._ready(task), change)

    def claim(self, attempt: Attempt, runner: Attempt | None = None) -> Task | None:
        def change(pipeline: Any, task: Task) -> None:
            task.runner = runner
            task.status, task.started_at = "running", now()

        return self._change(
            attempt.task, lambda task: (task.attempt, task.status) == (attempt.number, "queued"), change
        )

    def is_current(self, attempt: Attempt) -> bool:
        (task,) = self.get([attempt.task])
        return task is not None and task.attempt == attempt.number and not task.ended

    def heartbeat(self, attempt: Attempt, progress: Progress | None = None) -> None:
        self._redis.eval(_HEARTBEAT, 1, attempt.heartbeat_key, *([progress.model_dump_json()] if progress else []))

    def progress(self, task: Task) -> Progress:
        if task.ended:
            return Progress(fraction=task.status == "succeeded", stage=task.status, loss=task.outcome.get("loss"))
        if task.status == "queued":
            return Progress(fraction=task.reached, stage="queued" if task.attempt else "waiting for the dataset")
        stored = self._redis.hget(task.current.heartbeat_key, "progress")
        progress = Progress.model_validate_json(stored) if stored else Progress(stage="starting")
        progress.fraction = max(progress.fraction, task.reached)
        return progress

    def succeed(self, attempt: Attempt, outcome: dict[str, Any], write: Write | None = None) -> None:
        """End the task, and in the same transaction `write` what it made."""

        def change(pipeline: Any, task: Task) -> None:
            if write:
                write(pipeline)
            task.outcome = orjson.loads(to_json(outcome))
            self._end(pipeline, task, "succeeded")

        self.change_if_current(attempt, change)

    def fail(self, attempt: Attempt, problem: Problem) -> None:
        self.change_if_current(attempt, lambda pipeline, task: self._end(pipeline, task, "failed", problem))

    def retry(self, attempt: Attempt, crash: str | None) -> None:
        """Give up on an attempt and queue the next. `crash` says how it died, if the task may be to blame."""

        def change(pipeline: Any, task: Task) -> None:
            task.crashes += crash is not None and task.status == "running"
            if task.crashes < TRIES:
                self._enqueue(pipeline, task)
            else:
                detail = f"It was tried {TRIES} times and never finished. The last time, {crash}."
                self._end(pipeline, task, "failed", Problem.of(500, detail))

        self.change_if_current(attempt, change)

    def postpone(self, attempt: Attempt) -> None:
        """Queue another attempt for when the blob store is back, unless the task has waited for too long already."""
        limit = self._database.settings.max_job_seconds

        def change(pipeline: Any, task: Task) -> None:
            task.postponed_at = task.postponed_at or task.started_at or now()
            if (now() - task.postponed_at).total_seconds() <= limit:
                self._enqueue(pipeline, task)
            else:
                detail = f"The blob store did not answer within FACETRY_MAX_JOB_SECONDS ({limit:,}). Send it again."
                self._end(pipeline, task, "failed", Problem.of(503, detail))

        self.change_if_current(attempt, change)

    def requeue_as_long(self, attempt: Attempt) -> None:
        """Take a task from a spare worker, to wait for one of the others."""

        def change(pipeline: Any, task: Task) -> None:
            task.queue = LONG_INGESTS if task.kind == "ingest" else LONG_JOBS
            self._enqueue(pipeline, task, at_front=False)

        self.change_if_current(attempt, change)

    def reset_crashes(self, attempt: Attempt) -> None:
        """Call after a shard has finished: a job that makes progress is not to blame for earlier crashes."""

        def change(pipeline: Any, task: Task) -> None:
            task.crashes = 0

        self._change(attempt.task, lambda task: task.current == attempt and task.crashes > 0, change)

    def cancel(self, id: str) -> None:
        """The worker sees this at its next heartbeat, and kills the computation."""
        self._change(id, lambda task: True, lambda pipeline, task: self._end(pipeline, task, "canceled"))

    def remove(self, pipeline: Any, tasks: Sequence[Task]) -> None:
        """Delete records. A worker that runs one of them stops as if it were canceled."""
        schedule_purge(pipeline)
        self._unlink(pipeline, tasks)

    def clean_up(self, attempt: Attempt) -> None:
        """Remove what RQ and the attempt itself have left behind."""
        with self._redis.pipeline(transaction=False) as pipeline:
            self.queues.forget(pipeline, attempt.id)
            pipeline.unlink(attempt.staging, attempt.heartbeat_key).execute()

    def dequeued(self) -> list[tuple[Task, bytes | None]]:
        """The open tasks that are in no queue, each with a count that rises while a worker attends to it."""
        open_ids = {id.decode() for id in self._redis.sunion(_OPEN, _OPEN_SHARDS)}
        absent = open_ids - {Attempt.parse(id).task for id in self.queues.waiting(*QUEUES)}
        tasks = [task for task in self.get(list(absent)) if task and not task.ended]
        return [(task, self._redis.hget((task.runner or task.current).heartbeat_key, "beats")) for task in tasks]

    def announce_workers(self, seconds: int) -> None:
        """Say that this host has workers, which holds for `seconds`."""
        self._redis.eval(_WORKERS_HEARTBEAT, 1, _WORKERS_ALIVE, seconds)

    def has_workers(self) -> bool:
        return bool(self._redis.exists(_WORKERS_ALIVE))

    def statistics(self) -> TaskStatistics:
        with self._redis.pipeline(transaction=False) as pipeline:
            open_count, totals = pipeline.scard(_OPEN).hgetall(_TOTALS).execute()
        ended: dict[tuple[str, str], tuple[int, float]] = {}
        for field, total in sorted(totals.items()):
            measure, kind, status = field.decode().split()
            count, seconds = ended.get((kind, status), (0, 0.0))
            if measure == "count":
                count = int(total)
            else:  # Format 1 kept `seconds`.
                seconds += float(total) / (1e6 if measure == "microseconds" else 1)
            ended[kind, status] = count, seconds
        return TaskStatistics(self.queues.count(*QUEUES), open_count, ended)

    def change_if_current(self, attempt: Attempt, change: Callable[[Any, Task], None]) -> None:
        self._change(attempt.task, lambda task: task.attempt == attempt.number, change)

    def _ready(self, task: Task) -> bool:
        return all(need is None or need.ended for need in self.get(task.needs))

    def _change(self, id: str, applies: Callable[[Task], bool], change: Callable[[Any, Task], None]) -> Task | None:
        def transaction(pipeline: Any) -> Task | None:
            stored = pipeline.get(task_key(id))
            task = stored and Task.model_validate_json(stored)
            if not task or task.ended or not applies(task):
                return None
            pipeline.multi()
            change(pipeline, task)
            self._save(pipeline, task)
            return task

        return self._database.transact(transaction, task_key(id))

    def _enqueue(self, pipeline: Any, task: Task, at_front: bool = True) -> None:
        """A first attempt always joins the back."""
        if task.shards:
            task.reached = self.progress(task).fraction
            task.queue = LONG_JOBS
        task.status = "queued"
        task.attempt += 1
        task.runner = None
        self.queues.push(pipeline, task.queue, task.current.id, tuple(task.current), at_front and task.attempt > 1)

    def _end(self, pipeline: Any, task: Task, status: Status, error: Problem | None = None) -> None:
        self._close(pipeline, task)
        task.status, task.error, task.finished_at = status, error, now()
        seconds = (task.finished_at - (task.started_at or task.finished_at)).total_seconds()
        pipeline.hincrby(_TOTALS, f"count {task.kind} {status}")
        # A whole number, as Redis 8 logs HINCRBYFLOAT as a command that Redis 7 cannot replay.
        pipeline.hincrby(_TOTALS, f"microseconds {task.kind} {status}", round(seconds * 1e6))

    def _close(self, pipeline: Any, task: Task) -> None:
        if task.status == "queued":
            self.queues.remove(pipeline, task.queue, task.current.id)
        for holder in _open_sets(task):
            pipeline.srem(holder, task.id)
        if task.shards:
            shards = [shard for shard in self.get(task.shards) if shard]
            self._unlink(pipeline, shards)
            for shard in shards:
                pipeline.unlink(*shard_keys(shard.id), shard.current.staging, shard.current.heartbeat_key)
            task.shards = []

    def _unlink(self, pipeline: Any, tasks: Sequence[Task]) -> None:
        for task in tasks:
            pipeline.unlink(task_key(task.id))
            if not task.ended:
                self._close(pipeline.publish(ENDED_CHANNEL, task.subject), task)

    def _save(self, pipeline: Any, task: Task) -> None:
        pipeline.set(task_key(task.id), task.model_dump_json())
        if task.ended and task.kind != SHARD:
            pipeline.publish(ENDED_CHANNEL, task.subject)
