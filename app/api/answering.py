"""From a query's files to its reply: on a thread, unless it is known to be over sooner than a thread could take it."""

import asyncio
import math
import time
from dataclasses import dataclass

import orjson
from fastapi import Response

from app.api.cache import Loaded
from app.api.context import Context
from app.api.conventions import json_reply, png_reply
from app.collection import Collection, read_upload
from app.errors import LimitError
from app.inputs import File, is_small_photo
from app.kinds.queries import Options, public
from app.model import to_json

_USE_APPLY = "Upload them as a dataset, and submit an `apply` job."


@dataclass(slots=True)
class Question:
    context: Context
    query: str
    ref: str
    files: list[File]
    axes: str | None
    options: Options
    as_picture: bool

    async def answer(self) -> Response:
        data = None
        if (loaded := self.context.models.at_hand(self.ref)) and self._is_of_one_photo():
            data = self._read()
            if loaded.pace.is_brief(self.query, self.options, data.pixel_count):
                return self._answer(loaded, data)
        return await asyncio.get_running_loop().run_in_executor(self.context.query_threads, self._answer, loaded, data)

    def _is_of_one_photo(self) -> bool:
        return len(self.files) == 1 and not self.as_picture and is_small_photo(self.files[0])

    def _read(self) -> Collection:
        data = read_upload(self.files, self.context.query_limits, self.axes)
        if data.row_count > (limit := self.context.settings.max_query_rows):
            raise LimitError(
                f"The files hold {data.row_count:,} images, frames or rows, and FACETRY_MAX_QUERY_ROWS is {limit:,}. "
                + _USE_APPLY
            )
        if data.pixel_count > (limit := self.context.settings.max_query_clip_pixels):
            pixels = sum(item.frames * math.prod(item.size) for item in data if item.is_clip)
            if pixels > limit:
                raise LimitError(
                    f"The clips' frames hold {pixels:,} pixels, and FACETRY_MAX_QUERY_CLIP_PIXELS is {limit:,}. "
                    + _USE_APPLY
                )
        return data

    def _answer(self, loaded: Loaded | None, photo: Collection | None) -> Response:
        loaded = loaded or self.context.models.get(self.ref)
        if self.as_picture:
            return png_reply(loaded.model.picture(self.query, self._read(), self.options))
        if photo is None:
            return self._results(loaded, self._read())
        began = time.thread_time()
        reply = self._results(loaded, photo)
        loaded.pace.note(self.query, self.options, photo.pixel_count, time.thread_time() - began)
        return reply

    def _results(self, loaded: Loaded, data: Collection) -> Response:
        results, room = [], int(self.context.settings.max_query_bytes)
        for result in loaded.model.answer(self.query, data, self.options):
            line = to_json(public(result))
            if (room := room - len(line)) < 0:
                raise LimitError("The answer would pass FACETRY_MAX_QUERY_BYTES. Send fewer, or submit an `apply` job.")
            results.append(orjson.Fragment(line))
        return json_reply({"model": loaded.id, "results": results, "warnings": data.warnings})
