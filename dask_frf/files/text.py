"""Read text files, compressed or not, in spans that any worker can read again."""

import lzma
import threading
import unicodedata
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from fsspec import AbstractFileSystem
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from dask_frf.storage.errors import accessing, is_from_storage

SPAN_CHARS = 12 * 2**20
_MAX_OPEN_STREAMS = 4


@dataclass(frozen=True)
class TextFile:
    """A text file that any process can open, with errors that name the flag to pass."""

    fs: AbstractFileSystem
    path: str
    codec: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # tells this reading from one of an older file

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
    """Some whole lines of a text file."""

    file: TextFile
    cookie: int  # from `tell`: where to seek in a file that is not compressed
    start: int  # in characters, as is the length
    length: int

    def read(self) -> str:
        if infer_compression(self.file.path):
            text = _read_compressed(self)
        else:
            with self.file.open() as stream:
                stream.seek(self.cookie)
                text = stream.read(self.length)
        if len(text) != self.length:
            raise ValueError(f"{self.file.path} changed while it was being read.")
        return text


def compose_accents(text: str) -> str:
    """Join accents to their letters. macOS can store them apart, which would make two categories of one word."""
    return unicodedata.normalize("NFC", text)


def has_match(text: str, pattern: str) -> bool:
    """Search a whole span, which pyarrow does many times faster than `re`."""
    return pc.match_substring_regex(pa.scalar(text), pattern).as_py()


def read_lines(stream: TextIO) -> str:
    """Read about one span's worth of whole lines."""
    return stream.read(SPAN_CHARS) + stream.readline()


class _OpenStream(NamedTuple):
    token: str  # of its `TextFile`
    position: int  # in characters
    stream: TextIO
    closer: ExitStack


# A compressed file cannot seek. A stream stays open where a span ended, so that a later span need not start over.
_open_streams: list[_OpenStream] = []
_lock = threading.Lock()


def _read_compressed(span: Span) -> str:
    nearest = _take_stream_before(span)
    with ExitStack() as stack:
        if nearest:
            stack.enter_context(nearest.closer)
            stream, position = nearest.stream, nearest.position
        else:
            stream, position = stack.enter_context(span.file.open()), 0
        for skipped in range(position, span.start, SPAN_CHARS):
            stream.read(min(SPAN_CHARS, span.start - skipped))
        text = stream.read(span.length)
        if span.length >= SPAN_CHARS:  # A shorter span is the last of its file.
            _keep_open(_OpenStream(span.file.token, span.start + span.length, stream, stack.pop_all()))
    return text


def _take_stream_before(span: Span) -> _OpenStream | None:
    """Remove and return the open stream that has the least to skip to reach a span."""
    with _lock:
        usable = [each for each in _open_streams if each.token == span.file.token and each.position <= span.start]
        nearest = max(usable, key=lambda each: each.position, default=None)
        if nearest:
            _open_streams.remove(nearest)
    return nearest


def _keep_open(stream: _OpenStream) -> None:
    with _lock:
        _open_streams.append(stream)
        if len(_open_streams) > _MAX_OPEN_STREAMS:
            _open_streams.pop(0).closer.close()
