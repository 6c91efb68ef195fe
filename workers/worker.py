"""RQ's forking worker, tied to our own task records."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import rq
from redis import RedisError
from rq.exceptions import StopRequested
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer

from app.store import Store
from app.store.connection import connect, retry_while_unavailable
from app.store.queues import QUEUES, QueueName
from app.store.records import Attempt
from facetry.errors import LimitError
from workers.horse import Horse
from workers.tasks import expects_shard

HEARTBEAT_SECONDS = 1
# RQ's own heartbeats last a minute, and each waits for Redis's disk.
RQ_HEARTBEAT_SECONDS = 20


class TaskWorker(rq.Worker):
    """Every heartbeat asks the record whether the attempt is still wanted, and kills the work-horse if not.

    That one check serves cancelling, deleting, and an attempt that was given up for dead. Unlike RQ's stop command it
    cannot be missed while Redis is away, so this worker subscribes to no commands, and forks without threads.
    """

    def __init__(self, store: Store, queues: Sequence[QueueName] = QUEUES) -> None:
        # RQ changes its connection's timeouts, so it gets one of its own.
        connection = connect(store.settings)
        super().__init__(
            queues, connection=connection, serializer=JSONSerializer, job_monitoring_interval=HEARTBEAT_SECONDS
        )
        self.max_connection_wait_time = HEARTBEAT_SECONDS
        self._store = store
        self._began = self._rq_heartbeat_at = 0.0
        self._crash: str | None = None
        self._horse: Horse | None = None

    def subscribe(self) -> None:
        pass

    def bootstrap(self, *arguments: Any, **options: Any) -> None:
        super().bootstrap(*arguments, **options)
        self._ensure_horse()

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """In one transaction, as each write waits for Redis's disk, and RQ sends one just before every job."""
        if pipeline is None:
            self.connection.transaction(partial(super().heartbeat, timeout))
        else:
            super().heartbeat(timeout, pipeline)

    def prepare_job_execution(self, *arguments: Any, **options: Any) -> None:
        """RQ's record of the start is not kept: the task has its own, and each write waits for Redis's disk.

        RQ would also take the job off its intermediate queue here. `Queues.forget` does that when the attempt ends.
        """

    def increment_total_working_time(self, *arguments: Any, **options: Any) -> None:
        """Not kept: Redis 8 logs RQ's HINCRBYFLOAT as a command that Redis 7 cannot replay."""

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        attempt = Attempt(*job.args)
        tasks = self._store.tasks
        self._began = self._rq_heartbeat_at = time.monotonic()
        self._crash = None
        try:
            super().execute_job(job, queue)
        finally:
            self.kill_horse()
            # Both do nothing to a task that has ended or moved on.
            retry_while_unavailable(lambda: tasks.retry(attempt, self._crash))
            retry_while_unavailable(lambda: tasks.clean_up(attempt))
        if not self._stop_requested:
            self._ensure_horse()

    def fork_work_horse(self, job: Job, queue: rq.Queue) -> None:
        assert self.execution is not None
        horse = self._ensure_horse()
        self._horse_pid = horse.pid
        horse.submit(self.execution.composite_key)

    def wait_for_horse(self) -> tuple[int, int, None]:
        assert self._horse is not None
        status = self._horse.wait()
        if not self._stop_requested:
            self._crash = _cause_of_death(os.waitstatus_to_exitcode(status))
        return self._horse.pid, status, None

    def maintain_heartbeats(self, job: Job, execution: Execution) -> None:
        attempt = Attempt(*job.args)
        tasks = self._store.tasks
        limit = self._store.settings.max_job_seconds
        with suppress(RedisError):
            if time.monotonic() - self._began > limit:
                tasks.fail(attempt, LimitError(f"It ran for longer than FACETRY_MAX_JOB_SECONDS ({limit:,}).").problem)
            if self._stop_requested or not tasks.is_current(attempt):
                self.kill_horse()
            tasks.heartbeat(attempt)
            if time.monotonic() - self._rq_heartbeat_at > RQ_HEARTBEAT_SECONDS:
                super().maintain_heartbeats(job, execution)
                self._rq_heartbeat_at = time.monotonic()

    def kill_horse(self, sig: Any = signal.SIGKILL) -> None:
        if self._horse and self.horse_pid:
            self._horse.kill()

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Stop at once. The task goes back to the queue, and this does not count as one of its tries."""
        self._stop_requested = True
        if not self.horse_pid:
            raise StopRequested
        self.kill_horse()

    def _ensure_horse(self) -> Horse:
        if not (self._horse and self._horse.is_alive):
            self._horse = Horse(self._perform_as_horse)
        return self._horse

    def _perform_as_horse(self, execution_key: str) -> bool:
        self._is_horse = True
        execution = Execution.from_composite_key(execution_key, self.connection)
        job = Job.fetch(execution.job_id, self.connection, self.serializer)
        execution.worker_name = self.name
        self.perform_job(job, next(queue for queue in self.queues if queue.name == job.origin), execution)
        return expects_shard()


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"its process left without a result, with exit code {code}"
    hint = ", as happens when memory runs out" if -code == signal.SIGKILL else ""
    return f"its process was ended by {signal.Signals(-code).name}{hint}"
