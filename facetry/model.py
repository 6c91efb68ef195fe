"""What a job gives: a model, or the results of `apply`. `local` and `client` each complete these classes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

from PIL import Image

from facetry.display import as_html, progress_bar
from facetry.errors import AccessError, InputError, warn_all
from facetry.files import replacing, require_suffix
from facetry.keywords import READ_FIELDS, as_json, known_format, pop_reading
from facetry.parameters import Json, LabelFormat
from facetry.userdata import ArrayInput, Data, Input, StrPath, as_inputs, in_pieces, is_image_array, is_sparse

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from facetry.backend import Backend

# A query of fewer bytes ends too soon for a progress bar.
_BAR_BYTES = 10_000_000
_RESULT_SUFFIXES = {"csv": ".csv", "coco": ".json", "yolo": ".zip"}


class JobOutput:
    """What a job gave. `job` is its record as the service has it, with the `skipped` files."""

    def __init__(self, job: Json) -> None:
        self.job = job

    @property
    def kind(self) -> str:
        return str(self.spec["kind"])

    @property
    def spec(self) -> Json:
        """With every default as resolved."""
        return dict(self._record["spec"])

    @property
    def summary(self) -> Json:
        return dict(self._record["summary"])

    @property
    def warnings(self) -> list[str]:
        """The job's. A model that was loaded, or found by name, has none."""
        return list(self.job.get("warnings", ()))

    @property
    def skipped(self) -> list[Json]:
        """The `name` of each file that gave no item, and the `reason`."""
        return list(self.job.get("skipped", ()))

    @property
    def _record(self) -> Json:
        return self.job

    def __repr__(self) -> str:
        facts = "".join(f", {name}={value:.6g}" for name, value in self.summary.items() if type(value) in (int, float))
        return f"<facetry {self.kind}{facts}>"

    def _repr_html_(self) -> str:
        return as_html(self.kind, self.summary, self.warnings)


class ApplyResults(JobOutput, ABC):
    """A query's answers for a whole dataset, one dict each. `summary` has their scores, where there are labels."""

    @abstractmethod
    def __iter__(self) -> Iterator[Json]: ...

    def __len__(self) -> int:
        return int(self.summary["results"])

    @abstractmethod
    def array(self) -> "NDArray[Any]":
        """The answers as `Model.query_array` gives them."""

    def save(self, path: StrPath, format: LabelFormat = "csv") -> None:
        """Write the answers as one CSV table or, those of `detect`, as COCO's JSON or a zip of YOLO's files."""
        require_suffix(path, _RESULT_SUFFIXES[known_format(format)])
        with replacing(path) as file:
            self._write(file, format)

    @abstractmethod
    def _write(self, file: IO[bytes], format: LabelFormat) -> None: ...


class Model(JobOutput, ABC):
    """A fitted model. A `dimension` job gives one that has only a spec and a summary."""

    def __init__(self, backend: "Backend", id: str | None, job: Json) -> None:
        super().__init__(job)
        self._backend = backend
        self.id = id
        """In the service, where the model is in one."""

    @property
    def arrays(self) -> list[str]:
        return list(self._record.get("arrays", ()))

    @property
    def figures(self) -> list[str]:
        return list(self._record.get("figures", ()))

    @property
    def queries(self) -> list[str]:
        return list(self._record.get("queries", ()))

    @abstractmethod
    def array(self, name: str) -> "NDArray[Any]":
        """A copy of one of `arrays`."""

    @abstractmethod
    def figure(self, name: str, index: int | None = None) -> Image.Image:
        """One of `figures`. With `index`, of that component or label alone."""

    @abstractmethod
    def figure_png(self, name: str, index: int | None = None) -> bytes:
        """`figure`, as a PNG file."""

    def items(self, by: str | None = None, *, component: int | None = None, limit: int | None = 100) -> list[Json]:
        """Training items, ranked by membership of `component` or else `by` an order. `limit=None` gives all.

        `residual`, the default, gives the oddest first, and `label` the most doubtful labels, each with a `suggested`
        one. By `coverage`, every first n items span the collection.
        """
        if by and component is not None:
            raise InputError("Give `component` or `by`, not both.")
        _require_at_least("component", component, 0)
        _require_at_least("limit", limit, 1)
        return self._items(by, component, limit)

    def duplicates(self, *, limit: int | None = None) -> list[Json]:
        """Groups of near duplicates in the dataset, across its splits, closest first: `items` and their `distance`."""
        _require_at_least("limit", limit, 1)
        return self._duplicates(limit)

    def query(self, query: str, data: Data, *, progress: bool | None = None, **options: Any) -> list[Json]:
        """One of `queries`: a result for each image, frame or row of `data`. Keywords are the query's parameters."""
        reply = self.reply(query, data, progress=progress, **options)
        warn_all(reply["warnings"])
        return list(reply["results"])

    def reply(self, query: str, data: Data, *, progress: bool | None = None, **options: Any) -> Json:
        """`query`, as the route's whole reply: `model`, `results` and `warnings`."""
        inputs, reading, options = self._question(data, options)
        total = sum(each.size for each in inputs)
        results: list[Json] = []
        notes: list[str] = []
        done = 0
        with progress_bar("Asking", progress if total > _BAR_BYTES else bool(progress)) as show:
            for piece in in_pieces(inputs):
                reply = self._answer(query, piece, reading, options)
                start = results[-1]["index"] + 1 if results else 0
                results += [result | {"index": start + result["index"]} for result in reply["results"]]
                notes += reply["warnings"]
                done += sum(each.size for each in piece)
                show(done / (total or 1), "")
        return {"model": self.id, "results": results, "warnings": list(dict.fromkeys(notes))}

    def query_array(self, query: str, data: Data, **options: Any) -> "NDArray[Any]":
        """A query's answers as one array, such as the coefficients (n, k) for `encode`."""
        return self._array(query, *self._question(data, options))

    def query_picture(self, query: str, data: Data, **options: Any) -> Image.Image:
        """A query's answer for one image, drawn: its boxes for `detect`, or its reconstruction."""
        return self._picture(query, *self._question(data, options))

    def apply(self, data: Data, query: str | None = None, *, split: str = "all", **options: Any) -> ApplyResults:
        """Run a query, by default the first, over a dataset and score it, or only the items at `indices`.

        Other keywords are as for `fit` and `query`.
        """
        general = {
            name: options.pop(name) for name in ("indices", "labels", "progress", *READ_FIELDS) if name in options
        }
        spec: Json = {"model": self, "query": query, "split": split, "options": options}
        results: ApplyResults = self._backend.fit("apply", data, **spec, **general)
        return results

    def save(self, path: StrPath, *, pictures: bool = True) -> None:
        """Write the model as one .npz. Without `pictures`, it holds no training item's picture or name."""
        if not self.queries:
            raise self._no_model()
        with replacing(path) as file:
            self._write_export(file, pictures)

    def _no_model(self) -> InputError:
        return InputError(f"A `{self.kind}` job keeps no model. Its answer is its `summary`.")

    @abstractmethod
    def _items(self, by: str | None, component: int | None, limit: int | None) -> list[Json]: ...

    @abstractmethod
    def _duplicates(self, limit: int | None) -> list[Json]: ...

    @abstractmethod
    def _answer(self, query: str, inputs: Sequence[Input], reading: Json, options: Json) -> Json:
        """`results` and `warnings`."""

    @abstractmethod
    def _array(self, query: str, inputs: Sequence[Input], reading: Json, options: Json) -> "NDArray[Any]": ...

    @abstractmethod
    def _picture(self, query: str, inputs: Sequence[Input], reading: Json, options: Json) -> Image.Image: ...

    @abstractmethod
    def _write_export(self, file: IO[bytes], pictures: bool) -> None: ...

    def _question(self, data: Data, options: Json) -> tuple[list[Input], Json, Json]:
        inputs = as_inputs(data)
        reading = pop_reading(options)
        first, *others = inputs
        if not (others or "axes" in reading) and isinstance(first, ArrayInput) and self._is_one_image(first.array):
            inputs = as_inputs([first.array])
        elif "axes" not in reading and all(map(self._is_cube, inputs)):
            reading["axes"] = "yxc"
        return inputs, reading, as_json(options)

    def _is_cube(self, given: Input) -> bool:
        """Whether an array's last axis, and not its first, can be the bands of a model of spectra."""
        if not isinstance(given, ArrayInput) or given.array.ndim != 3:
            return False
        with suppress(AccessError):
            bands = "map" in self.queries and self.summary["columns"]
            return bool(given.array.shape[2] == bands != given.array.shape[0])
        return False

    def _is_one_image(self, array: "NDArray[Any]") -> bool:
        """To a model of images an array (h, w) is no matrix, unless its rows are as long as the model's own."""
        if is_sparse(array) or not is_image_array(array.shape):
            return False
        try:
            spec, summary = self.spec, self.summary
        except AccessError as error:
            raise InputError("data: with a query key, put one image in a list, or give `axes`.") from error
        features = spec.get("features") or {}
        is_scaled = features.get("size") or features.get("patches")
        takes_images = {"detect", "map"} & set(self.queries) or is_scaled or "weights" in summary
        return bool(takes_images) and array.shape[1:] != (summary.get("columns"),)

    def _repr_html_(self) -> str:
        title = f"{self.kind}: {name}" if (name := self.spec.get("name")) else self.kind
        return as_html(title, self.summary, self.warnings, next(map(self.figure_png, self.figures), None))


def _require_at_least(name: str, value: int | None, least: int) -> None:
    if value is not None and value < least:
        raise InputError(f"{name}: must be at least {least}.")
