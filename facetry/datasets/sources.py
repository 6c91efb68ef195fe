"""The files of an upload, with its archives unpacked."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from facetry.errors import InputError, SizeLimitError
from facetry.inputs import (
    File,
    Skipped,
    common_folder,
    is_archive,
    unpack,
)
from facetry.limits import Limits
from facetry.names import is_junk, natural_order


class Source(NamedTuple):
    """A file to read: an upload itself, or the member `path` of the upload numbered `archive`."""

    name: str
    place: int
    """The upload's number, or what `keep` gave for the member."""
    digest: int
    archive: int | None = None
    path: str = ""


def list_sources(
    uploads: Iterable[File], limits: Limits, keep: Callable[[File], int]
) -> tuple[list[Source], list[Skipped]]:
    """The files to read, in item order. `keep` puts an archive's member aside, and says where."""
    sources: list[Source] = []
    skipped: list[Skipped] = []
    unpacked = 0
    for number, upload in enumerate(uploads):
        if is_junk(upload.name):
            continue
        if not is_archive(upload):
            sources.append(Source(upload.name, number, xxh3_64_intdigest(upload.data)))
            continue
        paths, places, digests = [], [], []
        try:
            for member in unpack(upload, limits):
                if isinstance(member, Skipped):
                    skipped.append(member)
                    continue
                if (unpacked := unpacked + len(member.data)) > limits.max_unpacked_bytes:
                    raise SizeLimitError(
                        f"{upload.name}: with it, the request's archives unpack to more than "
                        f"{limits.max_unpacked_bytes:,} bytes. {limits.remedy('max_unpacked_bytes')}"
                    )
                paths.append(member.name)
                places.append(keep(member))
                digests.append(xxh3_64_intdigest(member.data))
        except InputError as error:
            skipped.append(Skipped(upload.name, str(error)))
            continue
        sources += [Source(paths[at], places[at], digests[at], number, paths[at]) for at in natural_order(paths)]
    wrapper = common_folder([source.path for source in sources if source.path])
    if not wrapper:
        return sources, skipped
    return [source._replace(name=source.path[len(wrapper) :] or source.name) for source in sources], skipped
