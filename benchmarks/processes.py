"""Finding the processes of a local stack."""

from contextlib import suppress

import psutil

from app.local import LocalStack


def processes(stack: LocalStack) -> dict[str, list[psutil.Process]]:
    """The live ones, by role: `redis`, `api`, `worker` and `horse`. A horse counts while it has a dataset open."""
    found = {"redis": [], "api": [], "worker": [], "horse": []}
    supervisor = psutil.Process(stack.process.pid)
    for child in supervisor.children():
        with suppress(psutil.Error):
            if "-server" in child.name():
                found["redis"].append(child)
            elif "app.api" in child.cmdline():
                found["api"].append(child)
            elif horses := child.children():
                found["worker"].append(child)
                found["horse"] += filter(_is_at_work, horses)
    return found


def _is_at_work(horse: psutil.Process) -> bool:
    return any("/blobs/" in file.path for file in horse.open_files())
