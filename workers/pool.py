"""A host's workers, forked from one warm process, and the periodic maintenance that goes with them."""

import sys
import time
from contextlib import suppress
from typing import NoReturn

from redis import RedisError

from app.logs import log
from app.store import Store
from app.store.checks import verify
from app.store.connection import retry_while_unavailable
from app.store.redis_log import purge_now
from facetry.errors import FacetryError
from facetry.kinds import warm_up
from facetry.kinds.jobs import spec_reader
from workers.reconciler import HEARTBEAT_TIMEOUT_SECONDS, Reconciler
from workers.spare import SpareStarter
from workers.supervisor import Child, Supervisor
from workers.tasks import shared_store
from workers.worker import TaskWorker

TICK_SECONDS = 0.25
RECONCILE_SECONDS = 1
SWEEP_SECONDS = 10


def start_workers(supervisor: Supervisor, count: int) -> None:
    """Whatever is loaded here is loaded once: every work-horse is a fork of a fork of this process."""
    shared_store()
    # In a child, as obstore's threads would not survive the forks that follow.
    if not supervisor.run_and_wait("the check of storage", _verify):
        supervisor.exit(1)
    if count:
        spec_reader()
        warm_up()
    for _ in range(count):
        supervisor.add(Child("a worker", _work))


def _verify() -> None:
    try:
        retry_while_unavailable(lambda: verify(shared_store()))
    except FacetryError as error:
        print(f"facetry: {error}", file=sys.stderr, flush=True)
        sys.exit(1)


def _work() -> None:
    store = shared_store()
    retry_while_unavailable(lambda: TaskWorker(store)).work(logging_level="CRITICAL")


def announce_workers() -> None:
    """`/readyz` fails unless some host has done so lately."""
    with suppress(RedisError):
        shared_store().tasks.announce_workers(HEARTBEAT_TIMEOUT_SECONDS)


def run_maintenance(supervisor: Supervisor, has_workers: bool) -> NoReturn:
    store = shared_store()
    reconciler = Reconciler(store.tasks)
    spares = SpareStarter(store, supervisor)
    supervisor.cleanup = lambda: purge_now(Store(store.settings).database)
    reconciled = swept = 0.0
    while True:
        supervisor.restart_exited()
        if has_workers:
            spares.step()
        if time.monotonic() - reconciled > RECONCILE_SECONDS:
            reconciler.step()
            if has_workers:
                announce_workers()
            reconciled = time.monotonic()
        if time.monotonic() - swept > SWEEP_SECONDS:
            supervisor.run_once("the sweep", _sweep)
            swept = time.monotonic()
        time.sleep(TICK_SECONDS)


def _sweep() -> None:
    try:
        shared_store().sweep()
    except (RedisError, FacetryError, OSError) as error:
        log.debug(f"the sweep must wait: {error}")
