"""What every reader needs of a file: a stream over its bytes, and failures that name it."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from facetry.errors import FacetryError, InputError, LimitError, SizeLimitError
from facetry.inputs.content import File
from facetry.interruption import stop_if_interrupted
from facetry.limits import Limits

SMALL_BYTES = 2**20  # Below this, copying a view costs less than reading it through Python.


class _ViewReader(io.RawIOBase):
    def __init__(self, view: memoryview) -> None:
        self._view = view
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._view))[whence])
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        chunk = self._view[self._position : self._position + len(buffer)]
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)


def stream_of(data: bytes | memoryview) -> BinaryIO:
    """A seekable stream that does not copy a large view, as `BytesIO` would."""
    if isinstance(data, bytes) or len(data) < SMALL_BYTES:
        return io.BytesIO(data)
    return io.BufferedReader(_ViewReader(data), 2**16)


class UnreadableError(Exception):
    """A cause and its remedy, to which `reading` adds the file's name."""


class OverLimitError(Exception):
    """A limit passed, to which `reading` adds the file's name."""

    def __init__(self, cause: str, setting: str) -> None:
        super().__init__(cause)
        self.setting = setting


def limit_error(setting: str, detail: str) -> LimitError:
    return (SizeLimitError if setting.endswith("_bytes") else LimitError)(detail)


def check_limit(amount: int, limits: Limits, setting: str) -> None:
    if amount > (limit := getattr(limits, setting)):
        unit = setting.rpartition("_")[2]
        raise OverLimitError(f"it holds more than {limit:,} {unit}. {limits.remedy(setting)}", setting)


@contextmanager
def reading(file: File, form: str) -> Iterator[None]:
    """Turn whatever a decoder raises into one of our errors. Decoders agree on no type for a damaged file."""
    stop_if_interrupted()
    try:
        yield
    except FacetryError:
        raise
    except UnreadableError as error:
        raise InputError(f"{file.name}: {error}") from None
    except OverLimitError as error:
        raise limit_error(error.setting, f"{file.name}: {error}") from None
    except MemoryError:
        raise LimitError(f"{file.name}: it does not fit in memory. Send it in smaller parts.") from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE):
            raise  # The machine's fault: the file must not be skipped for it.
        cause = str(error).partition(" <")[0][:200]  # Pillow and PyAV go on with the repr of their stream.
        raise InputError(
            f"{file.name}: this {form} is damaged or cut short ({cause}). Save or export it again."
        ) from error
