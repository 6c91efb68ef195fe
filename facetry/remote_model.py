"""A model and an `apply` job's results that a service holds."""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote

import httpx
from PIL import Image

from facetry.errors import InputError, NotFoundError
from facetry.keywords import without_none
from facetry.model import ApplyResults, Model
from facetry.parameters import Json, LabelFormat
from facetry.userdata import Input

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from facetry.client import Client

_NPY = "application/x-npy"


class RemoteModel(Model):
    def __init__(self, client: "Client", id: str | None, job: Json, record: Json | None = None) -> None:
        super().__init__(client, id, job)
        self._client = client
        self._fetched = record

    def delete(self) -> None:
        """Remove the model from the service. Its dataset stays."""
        self._client.retry(partial(self._client.request, "DELETE", self._path))

    def array(self, name: str) -> "NDArray[Any]":
        return _as_array(self._get(f"arrays/{quote(name, safe='')}"))

    def figure(self, name: str, index: int | None = None) -> Image.Image:
        return _as_image(self.figure_png(name, index))

    def figure_png(self, name: str, index: int | None = None) -> bytes:
        return self._get(f"figures/{quote(name, safe='')}", index=index)

    def _items(self, by: str | None, component: int | None, limit: int | None) -> list[Json]:
        ranking = without_none({"by": by, "component": component})
        return list(islice(self._client.pages(f"{self._path}/items", limit, **ranking), limit))

    def _duplicates(self, limit: int | None) -> list[Json]:
        return list(islice(self._client.pages(f"{self._path}/duplicates", limit), limit))

    @property
    def _record(self) -> Json:
        self._fetched = self._fetched or self._client.retry(partial(self._client.get, self._path))
        return self._fetched

    @property
    def _path(self) -> str:
        if self.id is None:
            raise self._no_model()
        return model_path(self.id)

    def _get(self, route: str, **parameters: Any) -> bytes:
        request = partial(self._client.request, "GET", f"{self._path}/{route}", params=without_none(parameters))
        return self._client.retry(request).content

    def _answer(self, query: str, inputs: Sequence[Input], reading: Json, options: Json) -> Json:
        reply: Json = self._ask(query, inputs, reading, options, "application/json").json()
        self.id = reply["model"]  # A query key knew only its name.
        return reply

    def _array(self, query: str, inputs: Sequence[Input], reading: Json, options: Json) -> "NDArray[Any]":
        return _as_array(self._ask(query, inputs, reading, options, _NPY).content)

    def _picture(self, query: str, inputs: Sequence[Input], reading: Json, options: Json) -> Image.Image:
        return _as_image(self._ask(query, inputs, reading, options, "image/png").content)

    def _ask(self, query: str, inputs: Sequence[Input], reading: Json, options: Json, accept: str) -> httpx.Response:
        if (self._fetched or self.job) and query not in self.queries:
            raise InputError(f"This {self.kind} model has no `{query}` query. It has: {', '.join(self.queries)}.")
        path = f"{self._path}/{quote(query, safe='')}"
        request = {"params": without_none(options), "headers": {"Accept": accept}}
        return self._client.send_inputs(path, inputs, reading, lambda share: None, **request)

    def _write_export(self, file: IO[bytes], pictures: bool) -> None:
        self._client.download(f"{self._path}/export{'' if pictures else '?pictures=false'}", file)


class RemoteResults(ApplyResults):
    def __init__(self, client: "Client", job: Json) -> None:
        super().__init__(job)
        self._client = client
        self._path = f"/v1/jobs/{job['id']}/results"

    def __iter__(self) -> Iterator[Json]:
        return self._client.pages(self._path)

    def array(self) -> "NDArray[Any]":
        self._client.download(self._path, buffer := io.BytesIO(), _NPY)
        return _as_array(buffer.getvalue())

    def _write(self, file: IO[bytes], format: LabelFormat) -> None:
        self._client.download(f"{self._path}?format={format}", file)


def model_path(ref: str) -> str:
    if not ref.strip("."):  # It would name another route.
        raise NotFoundError(f"There is no model {ref!r}.")
    return f"/v1/models/{quote(ref, safe='')}"


def _as_array(npy: bytes) -> "NDArray[Any]":
    import numpy as np  # Late, so that a command that only asks a service starts quickly.

    array: NDArray[Any] = np.load(io.BytesIO(npy), allow_pickle=False)
    return array


def _as_image(png: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(png), formats=["PNG"])
    image.load()
    return image
