"""Text files, compressed or not, as spans that any worker can read again."""

import lzma
import threading
import unicodedata
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
from fsspec import AbstractFileSystem
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from dask_frf.storage.errors import accessing, is_from_storage

SPAN_CHARS = 12 * 2**20
MAX_PARKED = 4


@dataclass(frozen=True)
class TextFile:
    fs: AbstractFileSystem
    path: str
    codec: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # Tells this reading from one of an older file.

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        compression = infer_compression(self.path)
        try:
            with accessing(self.path):
                if compression == "zip":
                    self._check_one_member()
                with OpenFile(self.fs, self.path, "rt", compression, self.codec) as stream:
                    yield stream
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self.codec.removesuffix('-sig')} text. Pass --encoding: "
                "Windows programs often write cp1252 or utf-16."
            ) from error
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if is_from_storage(error):
                raise
            raise ValueError(f"{self.path} cannot be read, and may be damaged: {error}") from error

    def _check_one_member(self) -> None:
        with self.fs.open(self.path) as raw, zipfile.ZipFile(raw) as archive:
            members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(members) != 1:  # fsspec would read the first and ignore the rest.
            raise ValueError(f"{self.path} holds {len(members)} entries, not one file. Unpack it first.")


@dataclass(frozen=True)
class Span:
    file: TextFile
    cookie: int  # From tell(): where to seek in a file that is not compressed.
    start: int  # In characters, as is the length.
    length: int

    def read(self) -> str:
        if infer_compression(self.file.path):
            text = _read_forward(self)
        else:
            with self.file.open() as stream:
                stream.seek(self.cookie)
                text = stream.read(self.length)
        if len(text) != self.length:
            raise ValueError(f"{self.file.path} changed while it was being read.")
        return text


def composed(text: str) -> str:
    """macOS can store an accent apart from its letter, which would make another name or level of the same word."""
    return unicodedata.normalize("NFC", text)


def has_match(text: str, pattern: str) -> bool:
    """Search a whole span, which pyarrow does many times faster than `re`."""
    return pc.match_substring_regex(pa.scalar(text), pattern).as_py()


def read_lines(stream: TextIO) -> str:
    """About one span's worth of whole lines."""
    return stream.read(SPAN_CHARS) + stream.readline()


# A compressed file cannot seek. Streams are parked where a span ended, so that a later span need not start over.
_parked: list[tuple[str, int, TextIO, ExitStack]] = []
_lock = threading.Lock()


def _read_forward(span: Span) -> str:
    with _lock:
        behind = [entry for entry in _parked if entry[0] == span.file.token and entry[1] <= span.start]
        if nearest := max(behind, key=lambda entry: entry[1], default=None):
            _parked.remove(nearest)
    with ExitStack() as stack:
        if nearest:
            _, position, stream, opened = nearest
            stack.enter_context(opened)
        else:
            position, stream = 0, stack.enter_context(span.file.open())
        for skipped in range(position, span.start, SPAN_CHARS):
            stream.read(min(SPAN_CHARS, span.start - skipped))
        text = stream.read(span.length)
        if span.length >= SPAN_CHARS:  # A shorter span is the last of its file.
            with _lock:
                _parked.append((span.file.token, span.start + span.length, stream, stack.pop_all()))
                if len(_parked) > MAX_PARKED:
                    _parked.pop(0)[-1].close()
    return text
