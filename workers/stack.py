"""`facetry serve`: the API, its workers and, unless one is given, a private Redis."""

import fcntl
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

from app.settings import Settings
from facetry.errors import ConflictError, InputError, UnavailableError
from workers import private_redis, redis_files
from workers.supervisor import Child, Supervisor, program

# The children of a stack that was killed take a moment to follow it.
LOCK_SECONDS = 2


def start_service(
    supervisor: Supervisor, settings: Settings, host: str, port: int, processes: int
) -> tuple[list[Child], str]:
    """Start Redis and the API, and give the API's processes and its address."""
    lock = _lock(settings.data_dir) if settings.redis_url is None else None
    listener = _listen(settings, host, port)
    if lock is not None:
        _start_redis(supervisor, settings.data_dir, lock)
    address, port = listener.getsockname()[:2]
    descriptor = listener.detach()
    # Otherwise each of the API's many threads keeps a heap as large as the largest request that it has served.
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")
    apis = [supervisor.add(api) for api in _api_processes(descriptor, processes)]
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return apis, f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"


def _api_processes(listener: int, count: int) -> Iterator[Child]:
    """They all accept from one socket, and keep their metrics in one file in memory."""
    if count > 1 and sys.platform != "linux":
        raise InputError("Several API processes need Linux. Leave out --api-processes.")
    shared = [os.memfd_create("metrics")] if count > 1 else []
    for number in range(count):
        arguments = map(str, [listener, number, count, *shared])
        yield Child("the API", program([sys.executable, "-P", "-m", "app.api", *arguments], listener, *shared))


def await_api(supervisor: Supervisor, apis: list[Child], url: str) -> None:
    """An API that dies before it was ever ready is not started again."""
    import httpx  # Late, or Redis and the API would wait for it to load.

    from facetry.connection import Connection

    with Connection(url).http as http:
        while True:
            with suppress(httpx.TransportError):
                if http.get("/readyz?only=queries", timeout=1).is_success:
                    return
            if any(api.reap() for api in apis):
                raise UnavailableError("The API did not start. The log says why.")
            supervisor.restart_exited()
            time.sleep(0.02)


def show_demo(settings: Settings, url: str) -> None:
    from facetry.client import Client

    client = Client(url, settings.api_key.get_secret_value() if settings.api_key else None)
    if client.http.get("/v1/models/demo").is_error:
        client.run(kind="archetypes", dataset=client.sample()["id"], rank=8, name="demo")
    print(f"The demo model is at {url}/v1/models/demo", flush=True)
    print(f"See it in the console at {url}/#/models/demo", flush=True)


def _listen(settings: Settings, host: str, port: int) -> socket.socket:
    """The supervisor holds the socket, so that clients wait rather than fail while the API restarts."""
    try:
        family, _, _, _, address = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
        if settings.api_key is None and not ip_address(address[0]).is_loopback:
            raise InputError(f"Other machines could reach {host}. Set FACETRY_API_KEY, or leave out --host.")
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise ConflictError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Give another --host or --port."
        ) from error


def _lock(data_dir: Path) -> int:
    descriptor = os.open(data_dir / "lock", os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        time.sleep(0.05)
    raise ConflictError(f"Another `facetry serve` uses {data_dir}. Stop it, or give another --data-dir.")


def _start_redis(supervisor: Supervisor, data_dir: Path, lock: int) -> None:
    # Redis holds the lock too, so that no second one can ever open the same files.
    execute = program(private_redis.command(data_dir), lock)

    def run() -> None:
        os.umask(0o077)
        with suppress(OSError):  # Without room for a repair, a Redis 8 can still start.
            redis_files.repair(data_dir / "redis")
        execute()

    supervisor.before_restarts = partial(redis_files.adjust_ballast, data_dir / "redis")
    supervisor.before_restarts()
    path = private_redis.socket_path(data_dir)
    _await_redis(supervisor.add(Child("Redis", run, last=True)), path, data_dir)
    os.environ["FACETRY_REDIS_URL"] = f"unix://{quote(str(path))}"


def _await_redis(redis: Child, path: Path, data_dir: Path) -> None:
    while not redis.reap():
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.connect(str(path))
            probe.sendall(b"PING\r\n")
            if probe.recv(64).startswith(b"+PONG"):
                return
        time.sleep(0.01)
    raise UnavailableError(f"Redis did not start. {data_dir / 'redis' / 'redis.log'} says why.")
