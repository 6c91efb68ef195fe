"""Where a command's work is done: in its own process, or by the service at `--url`."""

import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from app.cli.saving import MODEL_FILE
from app.cli.terminal import note
from app.logs import configure_decoders
from facetry.backend import Backend
from facetry.errors import AccessError, FacetryWarning
from facetry.model import Model
from facetry.userdata import is_export_path

if TYPE_CHECKING:
    from facetry.client import Client

DEFAULT_URL = "http://127.0.0.1:8000"
# Windows has no SIGHUP.
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def open_backend(url: str | None) -> Iterator[Backend]:
    """Warnings become notes on stderr, and being told to stop unwinds the command, as Ctrl-C does."""
    for each in _STOP_SIGNALS:
        if signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, lambda number, _: sys.exit(128 + number))
    with warnings.catch_warnings(action="always", category=FacetryWarning):
        warnings.showwarning = lambda message, *_: note(str(message))
        try:
            yield _client(url) if url else _in_process()
        except AccessError as error:
            if error.problem.status == 401:
                raise AccessError(f"{url}: the key is missing or wrong. Set FACETRY_API_KEY.") from error
            raise


@contextmanager
def open_model(ref: str, url: str | None) -> Iterator[Model]:
    """The service's model of this name or id, or that of this file or run's folder, which a service only borrows."""
    if Path(ref).name != ref and Path(ref, MODEL_FILE).is_file():  # A bare name is the service's.
        ref = str(Path(ref, MODEL_FILE))
    if is_file := is_export_path(ref):
        Path(ref).stat()
    with open_backend(url if is_file else url or DEFAULT_URL) as backend, ExitStack() as borrowed:
        client = cast("Client", backend)
        model = backend.load(ref) if is_file else client.model(ref)
        if is_file and url:
            borrowed.callback(client.discard, f"/v1/models/{model.id}")
        yield model


def _client(url: str) -> Backend:
    from facetry.client import Client

    return Client(url, os.environ.get("FACETRY_API_KEY") or os.environ.get("FACETRY_QUERY_KEY"))


def _in_process() -> Backend:
    configure_decoders()
    from facetry.local import BACKEND

    return BACKEND
