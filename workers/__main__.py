"""The process that `facetry serve` and `facetry worker` become. Its one argument is their options as JSON."""

import json
import resource
import sys
from contextlib import suppress

from app.folders import close_data_folder, keep_temporary_files_in
from app.local import READY, gc_paused
from app.logs import log, start_logging
from app.settings import read_settings
from facetry.errors import FacetryError
from workers.stack import await_api, show_demo, start_service
from workers.supervisor import Supervisor


def main(
    workers: int,
    host: str | None = None,
    port: int = 0,
    demo: bool = False,
    parent: int | None = None,
    api_processes: int = 1,
) -> None:
    supervisor = Supervisor(parent)
    # Every mapped blob holds a descriptor, and a dataset may have thousands of uploads.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        settings = read_settings()
        start_logging(settings.log_level)
        close_data_folder(settings.data_dir)
        service = None if host is None else start_service(supervisor, settings, host, port, api_processes)
        keep_temporary_files_in(settings.data_dir)
        # Imported late, so that Redis and the API start while the numerical libraries load.
        with gc_paused():
            from workers.pool import announce_workers, run_maintenance, start_workers

        start_workers(supervisor, workers)
        if service:
            apis, url = service
            await_api(supervisor, apis, url)
            if workers:
                announce_workers()
            print(f"{READY}{url}", flush=True)
            if demo:
                supervisor.run_once("the demo", lambda: show_demo(settings, url))
        else:
            log.info("the worker is ready")
        run_maintenance(supervisor, has_workers=workers > 0)
    except (FacetryError, OSError) as error:
        print(f"facetry: {error}", file=sys.stderr)
    except Exception:
        log.exception("the supervisor broke")
    supervisor.exit(1)


main(**json.loads(sys.argv[1]))
