"""Where jobs run: `local` serves this interface in the caller's process, and `client` through a service."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Any, Literal, overload

from facetry.errors import UNKNOWN_FIELD, InputError, Problem, warn_all
from facetry.files import replacing, require_suffix
from facetry.keywords import as_json, known_format, pop_reading
from facetry.model import ApplyResults, JobOutput, Model
from facetry.names import is_paperwork
from facetry.parameters import Json, LabelFormat, find_resources, with_values
from facetry.userdata import Data, Input, StrPath, as_inputs

# This many skipped files are named in warnings. `skipped` lists the rest.
_NAMED_SKIPS = 10


@dataclass(frozen=True)
class JobRequest:
    """`spec` is plain JSON. Its fields that name a dataset are blank, and `datasets` has what was given for each."""

    spec: Json
    datasets: dict[str, Any]
    labels: Iterable[Any] | None
    reading: Json
    progress: bool | None

    def inputs(self, field: str) -> tuple[list[Input], Json]:
        """A dataset's inputs, and how to read them."""
        is_main = field == "dataset"
        return as_inputs(self.datasets[field], self.labels if is_main else None), self.reading if is_main else {}


class Backend(ABC):
    """Where jobs run."""

    @overload
    def fit(self, kind: Literal["apply"], data: Data, **spec: Any) -> ApplyResults: ...
    @overload
    def fit(self, kind: str, data: Data, *, progress: bool | None = None, **spec: Any) -> Model: ...
    def fit(self, kind: str, data: Data, *, progress: bool | None = None, **spec: Any) -> JobOutput:
        """Fit a model of this `kind`. Keywords are the fields of its spec, which `facetry kinds KIND` lists.

        `data` is a path, an array, bytes, a Pillow image, or a list of those. `labels` has one label for each item of
        an array or entry of a list, and `axes`, `header`, `variable` and `shape` say how files are read. A field that
        names a second dataset takes data too. `progress` shows a bar; by default, only in a terminal or a notebook.
        """
        parameters = self.describe(kind)["parameters"]
        reading = pop_reading(spec)
        # A spec's own `labels` choose among those that its files have.
        labels = None if "labels" in parameters else spec.pop("labels", None)
        _require_known(spec, parameters, kind)
        datasets = {**find_resources(spec, parameters, "dataset"), "dataset": data}
        model = spec.pop("model", None) if kind == "apply" else None
        spec = as_json(with_values(spec | {"kind": kind}, dict.fromkeys(datasets, "")))
        request = JobRequest(spec, datasets, labels, reading, progress)
        if kind == "apply" and model is None:
            raise InputError("model: Field required.")
        output = self._fit(request) if model is None else self._apply(model, request)
        _warn_of(output.job)
        return output

    def export_data(
        self, data: Data, path: StrPath, format: LabelFormat = "csv", *, progress: bool | None = None, **reading: Any
    ) -> None:
        """Write `data` and its labels as a zip that other tools read. Keywords are those of `fit` that read data."""
        request = JobRequest({}, {"dataset": data}, reading.pop("labels", None), pop_reading(reading), progress)
        if reading:
            raise InputError(f"{next(iter(reading))}: {UNKNOWN_FIELD}.")
        require_suffix(path, ".zip")
        with replacing(path) as file:
            _warn_of(self._export(request, file, known_format(format)))

    @abstractmethod
    def load(self, path: StrPath) -> Model:
        """The model in an export: a file that `Model.save` or the service's export route has written."""

    @abstractmethod
    def kinds(self) -> dict[str, Json]:
        """Each kind's `description` and `parameters`."""

    def describe(self, kind: str) -> Json:
        """One of `kinds`."""
        if kind not in (kinds := self.kinds()):
            raise InputError(f"{kind}: is not a kind. Give one of {', '.join(kinds)}.")
        return kinds[kind]

    @abstractmethod
    def _export(self, request: JobRequest, file: IO[bytes], format: LabelFormat) -> Json:
        """Gives the dataset's `warnings` and `skipped`."""

    @abstractmethod
    def _fit(self, request: JobRequest) -> Model: ...

    @abstractmethod
    def _apply(self, model: Model | StrPath, request: JobRequest) -> ApplyResults: ...


def _require_known(spec: Json, parameters: Json, kind: str) -> None:
    known = dict.fromkeys(name.partition(".")[0] for name in parameters)
    if unknown := {name: [UNKNOWN_FIELD] for name in spec if name not in known}:
        detail = f"{next(iter(unknown))}: {UNKNOWN_FIELD}. `{kind}` takes {', '.join(known)}."
        raise InputError(detail, Problem.of(422, detail, unknown))


def _warn_of(record: Json) -> None:
    skips = [f"skipped {each['reason']}" for each in record["skipped"] if not is_paperwork(each["name"])]
    warn_all([*skips[:_NAMED_SKIPS], *record["warnings"]])
