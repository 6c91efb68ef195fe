"""The library's interface, answered by a service."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from secrets import token_hex
from typing import IO, Any
from urllib.parse import quote

import httpx

from facetry.backend import Backend, JobRequest
from facetry.connection import Connection, Upload, succeeded
from facetry.display import progress_bar, stage_text
from facetry.errors import AccessError, FacetryError, InputError, Problem, error_for
from facetry.keywords import without_none
from facetry.model import ApplyResults, Model
from facetry.parameters import Json, LabelFormat, describe_kinds, with_values
from facetry.remote_dataset import RemoteDataset
from facetry.remote_model import RemoteModel, RemoteResults, model_path
from facetry.userdata import MAPPED_BYTES, Input, PathInput, StrPath, find_files, in_pieces, is_export_path

# As many as always fit in a dataset's name.
_NAME_LETTERS = 60
# Cleaning up must not hold a user who has pressed Ctrl-C for longer than this.
_CLEANUP_SECONDS = 5


class Client(Connection, Backend):
    """A Facetry service at `url`. `request` and `get` reach the routes that have no method of their own.

    A job that succeeds leaves its dataset and model in the service. One that fails or is stopped leaves nothing.
    """

    def __init__(self, url: str = "http://127.0.0.1:8000", key: str | None = None) -> None:
        super().__init__(url, key)

    def model(self, ref: str) -> RemoteModel:
        """The model with this name or id. It stays the same model if the name moves."""
        try:
            record = self.retry(partial(self.get, model_path(ref)))
        except AccessError as error:
            if error.problem.status != 403:
                raise
            return RemoteModel(self, ref, {})  # A query key may ask, but not look.
        return RemoteModel(self, record["id"], {}, record)

    def dataset(self, id: str) -> RemoteDataset:
        """The dataset with this id, such as a model's `spec["dataset"]`."""
        return RemoteDataset(self, id)

    def load(self, path: StrPath, name: str | None = None) -> RemoteModel:
        """Import an export into the service."""
        with progress_bar("Loading") as show:
            record = self._post("/v1/models/import", find_files([path]), lambda share: show(share, ""), {"name": name})
        return RemoteModel(self, record["id"], {}, record)

    def jobs(self, status: str | None = None) -> Iterator[Json]:
        """The service's jobs, newest first."""
        return self.pages("/v1/jobs", **without_none({"status": status}))

    def results(self, job: str) -> RemoteResults:
        """Those of the `apply` job with this id."""
        return RemoteResults(self, self.retry(partial(self.get, f"/v1/jobs/{quote(job, safe='')}")))

    def free_name(self, name: str) -> None:
        """Take a name from the model that has it. The model stays."""
        self.request("PATCH", model_path(name), json={"name": None})

    def kinds(self) -> dict[str, Json]:
        return self._kinds

    def discard(self, path: str) -> None:
        """Delete what a call has made, in passing. If that fails too, the first failure is the one to report."""
        with suppress(FacetryError, httpx.HTTPError):
            self.request("DELETE", path, timeout=_CLEANUP_SECONDS)

    @cached_property
    def _kinds(self) -> dict[str, Json]:
        api = self.retry(partial(self.get, "/openapi.json"))
        job = api["paths"]["/v1/jobs"]["post"]["requestBody"]["content"]["application/json"]["schema"]
        return describe_kinds(job, api["components"]["schemas"])

    def _fit(self, request: JobRequest) -> Model:
        job = self._run(request, request.spec)
        return RemoteModel(self, job["model"], job, None if job["model"] else job)

    def _apply(self, model: Model | StrPath, request: JobRequest) -> ApplyResults:
        with ExitStack() as borrowed:
            if isinstance(model, Model):
                if not (isinstance(model, RemoteModel) and model.id):
                    raise InputError("model: is not in the service. Save it, and give the file's path.")
                ref = model.id
            elif is_export_path(model):
                ref = str(self.load(model).id)
                borrowed.callback(self.discard, model_path(ref))
            else:
                ref = str(model)
            return RemoteResults(self, self._run(request, request.spec | {"model": ref}))

    def _export(self, request: JobRequest, file: IO[bytes], format: LabelFormat) -> Json:
        with ExitStack() as borrowed:
            dataset = self._dataset(request, "dataset", borrowed)
            self.download(f"/v1/datasets/{dataset['id']}/export?format={format}", file)
        return dataset

    def _run(self, request: JobRequest, spec: Json) -> Json:
        self._check(spec)
        with ExitStack() as undo:
            datasets = {field: self._dataset(request, field, undo) for field in request.datasets}
            spec = with_values(spec, {field: dataset["id"] for field, dataset in datasets.items()})
            job = self.retry(partial(self.request, "POST", "/v1/jobs", json=spec, headers=_idempotent())).json()
            undo.callback(self.discard, f"/v1/jobs/{job['id']}")
            job = succeeded(self._watch(job, request.progress))
            undo.pop_all()
        warnings = [warning for each in (*datasets.values(), job) for warning in each["warnings"]]
        skipped = [skip for dataset in datasets.values() for skip in dataset["skipped"]]
        return job | {"warnings": list(dict.fromkeys(warnings)), "skipped": skipped}

    def _check(self, spec: Json) -> None:
        """Hear of a malformed parameter before a long upload. A sound spec is refused only for its blank dataset."""
        try:
            self.retry(partial(self.request, "POST", "/v1/jobs", json=spec))
        except InputError as error:
            if error.problem.fields:
                raise

    def _dataset(self, request: JobRequest, field: str, undo: ExitStack) -> Json:
        given = request.datasets[field]
        if isinstance(given, str) and given.startswith("ds_") and not Path(given).exists():
            dataset = self.retry(partial(self.get, f"/v1/datasets/{quote(given, safe='')}"))
        else:
            dataset = self._upload(*request.inputs(field), request.progress, undo)
        with progress_bar("Reading", request.progress):
            dataset = self.retry(partial(self.ready, dataset))
        if dataset["error"]:
            raise error_for(Problem(**dataset["error"]))
        return dataset

    def _upload(self, inputs: Sequence[Input], reading: Json, progress: bool | None, undo: ExitStack) -> Json:
        """In pieces: the service reads one while the next is sent, and a broken connection costs only one."""
        total = sum(each.size for each in inputs) or 1
        stage = f"{len(inputs):,} file(s), {total / 1e6:,.1f} MB"
        dataset: Json = {}
        sent = 0
        with progress_bar("Sending", progress) as show:
            for piece in in_pieces(inputs):
                size = sum(each.size for each in piece)

                def report(share: float, sent: int = sent, size: int = size) -> None:
                    show((sent + share * size) / total, stage)

                if dataset:
                    dataset = self._post(f"/v1/datasets/{dataset['id']}/files", piece, report, reading)
                else:
                    dataset = self._post("/v1/datasets", piece, report, reading | {"name": _dataset_name(inputs)})
                    undo.callback(self.discard, f"/v1/datasets/{dataset['id']}")
                sent += size
        return dataset

    def _watch(self, job: Json, progress: bool | None) -> Json:
        """A stream that broke after it had said something is opened again, however often a long job sees that."""
        with progress_bar("Running", progress) as show:

            def follow(job: Json) -> Json:
                heard = 0
                try:
                    for state in self.follow(job):
                        heard += 1
                        now = state["progress"]
                        show(now["fraction"], stage_text(now["stage"], now["loss"], now.get("seconds_left")))
                except httpx.TransportError:
                    if heard < 2:  # The first state is the one that we gave.
                        raise
                return state

            while not job["finished_at"]:
                job = self.retry(partial(follow, job))
        return job

    def _post(self, path: str, inputs: Sequence[Input], report: Callable[[float], object], fields: Json) -> Json:
        created: Json = self.send_inputs(path, inputs, fields, report, headers=_idempotent()).json()
        return created

    def send_inputs(
        self, path: str, inputs: Sequence[Input], fields: Json, report: Callable[[float], object], **options: Any
    ) -> httpx.Response:
        """Post inputs as files, with retries."""

        def attempt() -> httpx.Response:
            with ExitStack() as opened:
                files: list[Upload] = [
                    (each.name, bytes(each.read()) if each.size < MAPPED_BYTES else opened.enter_context(each.open()))
                    for each in inputs
                ]
                return self.send(path, files, report, data=without_none(fields), **options)

        return self.retry(attempt)


def _idempotent() -> dict[str, str]:
    """Headers under which a repeated request creates nothing twice."""
    return {"Idempotency-Key": token_hex(16)}


def _dataset_name(inputs: Sequence[Input]) -> str:
    """That of the folder or the file that holds them all."""
    paths = [each.path for each in inputs if isinstance(each, PathInput)]
    name = Path(os.path.commonpath([min(paths), max(paths)])).name if paths else inputs[0].name
    return name.encode(errors="replace").decode()[:_NAME_LETTERS]
