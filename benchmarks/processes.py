"""Finding the processes of a local stack."""

from contextlib import suppress

import psutil

from app.local import LocalStack
from app.processes import NICENESS


def processes(stack: LocalStack) -> dict[str, list[psutil.Process]]:
    """The live ones, by role: `redis`, `api`, `worker` and `horse`."""
    found = {"redis": [], "api": [], "worker": [], "horse": []}
    supervisor = psutil.Process(stack.process.pid)
    for child in supervisor.children():
        with suppress(psutil.Error):
            if "-server" in child.name():
                found["redis"].append(child)
            elif "app.api" in child.cmdline():
                found["api"].append(child)
            elif child.nice() == min(supervisor.nice() + NICENESS, 19):
                found["worker"].append(child)
                found["horse"] += child.children()
    return found
