"""Hold a table as the sources of its blocks, and make the tasks that read them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof

from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.table.block import Block
from dask_frf.table.containers import rows_of
from dask_frf.table.reader import Reader
from dask_frf.table.schema import Schema

# One block's X, y, sample_weight and groups: slices, or for a lazy table the tasks that give them.
Pieces = dict[str, Any]
GUESSED_PARTITION_BYTES = 128 << 20  # what we suppose of a partition whose length Dask does not know
_MAX_HELD_BLOCKS = 256  # More would be too small to be worth their further tasks.


@dataclass(frozen=True)
class Table:
    """The user's rows, divided into blocks that have yet to be read."""

    reader: Reader
    pieces: list[Pieces]  # by block
    lengths: list[int] | None  # of the blocks, or None until they are counted
    lazy: bool  # whether X is a Dask collection
    row_bytes: int  # of the features, as the source gives them
    runner: Runner  # a local one if this process holds the data
    unordered: bool = False  # whether a block's rows may come in another order each time
    held: dict[int, Any] = field(default_factory=dict)  # by block: what `counted_and_cached` has kept
    text_row_bytes: int = 0  # on average, beyond `row_bytes`; 0 for a lazy table, whose text is not measured

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    def has(self, role: str) -> bool:
        return role in self.pieces[0] or role in self.reader.named

    @property
    def column_names(self) -> dict[str, str]:
        """The names of the columns of X that the user gave as roles, by role."""
        return {role: name for role, name in self.reader.named.items() if name != attached_name(role)}

    @property
    def n_rows(self) -> int:
        return self.bounds[-1]

    @cached_property
    def bounds(self) -> list[int]:
        """The number of each block's first row, and then the number of rows."""
        assert self.lengths is not None
        return [0, *accumulate(self.lengths)]

    @property
    def longest_block(self) -> int:
        """The rows of the longest block, or a guess at them if they have not been counted."""
        return max(GUESSED_PARTITION_BYTES // self.row_bytes, 1) if self.lengths is None else max(self.lengths)

    def check_fixed_order(self) -> None:
        """Refuse to make a lazy result that only its row order would tie to the rows."""
        if self.unordered:
            raise ValueError(
                "X comes from a merge or shuffle, or from a sort that needs one, so its rows may be in another order "
                "each time that Dask computes them, and the results could not be matched to them. Use "
                "forest.predict_frame(X, keep=[...]), which puts each row's scores beside its keys, or call "
                "X.persist() first."
            )

    def split(self, most_rows: int) -> Table:
        """Divide the blocks of a counted, lazy table, so that none has more than `most_rows`."""
        assert self.lengths is not None
        pieces = []
        lengths = []
        for whole, length in zip(self.pieces, self.lengths, strict=True):
            for start in range(0, max(length, 1), most_rows):  # An empty block stays as one.
                stop = min(start + most_rows, length)
                pieces.append(
                    {role: task("split-rows", rows_of, piece, start=start, stop=stop) for role, piece in whole.items()}
                )
                lengths.append(stop - start)
        return replace(self, pieces=pieces, lengths=lengths)

    def counted(self) -> Table:
        """Return the table with its `lengths`, which takes a pass if Dask does not know the chunks' sizes."""
        if self.lengths is not None:
            return self
        return replace(self, lengths=count_rows([pieces["X"] for pieces in self.pieces], self.runner))

    def counted_and_cached(self, max_bytes: int) -> Table:
        """Do as `counted`, but have a lazy table keep the blocks that fit their share of some bytes.

        Later passes then need not compute those again.
        """
        is_too_large = self.lengths is not None and self.n_rows * self.row_bytes > max_bytes
        if not self.lazy or max_bytes == 0 or is_too_large or len(self.pieces) > _MAX_HELD_BLOCKS:
            return self.counted()
        reader = self.runner.share("reader", self.reader)
        read = partial(
            _read_if_small,
            roles=tuple(self.pieces[0]),
            max_bytes=max_bytes // len(self.pieces),
            row_bytes=self.row_bytes,
        )
        reads = [task("read", read, reader, *pieces.values()) for pieces in self.pieces]
        blocks, reports = self.runner.keep("rows", reads, "Reading")
        lengths = self.lengths or [report.length for report in reports]
        held = {k: blocks[k] for k, report in enumerate(reports) if report.is_held}
        return replace(self, lengths=lengths, held=held)

    def map(
        self,
        name: str,
        function: Callable[..., Any],
        *shared: Any,
        by_block: Mapping[str, Sequence[Any]] | None = None,
        **constants: Any,
    ) -> list[Delayed]:
        """Make a task for each block, which calls `function(block, first_row, *shared, **constants)`.

        `first_row` is 0 until the table is counted. `by_block` has further constants, with a value for each block.
        """
        reader = self.runner.share("reader", self.reader)
        tasks = []
        for k, source in enumerate(self.pieces):
            pieces = {"X": self.held[k]} if k in self.held else source
            own_constants = {key: values[k] for key, values in (by_block or {}).items()}
            read_and_call = partial(
                _read_and_call,
                function=function,
                constants=constants | own_constants,
                rows=None if self.lengths is None else range(self.bounds[k], self.bounds[k + 1]),
                roles=tuple(pieces),
            )
            tasks.append(task(name, read_and_call, reader, *pieces.values(), *shared))
        return tasks

    def with_text_dates(self, columns: tuple[int, ...]) -> Table:
        """Read some columns of text as dates, in place of categories."""
        categorical = tuple(j for j in self.schema.categorical if j not in columns)
        guessed = tuple(j for j in self.reader.guessed if j not in columns)
        schema = self.schema._replace(categorical=categorical, text_dates=columns)
        self.held.clear()  # Those blocks have the columns as categories. Clearing frees them for every holder.
        return replace(self, reader=self.reader._replace(schema=schema, guessed=guessed))

    def without_features(self) -> Table:
        """Return a table of the roles alone, copied if they are in memory. A lazy table's must be apart from X."""
        assert self.lengths is not None
        all_pieces = []
        for pieces, length in zip(self.pieces, self.lengths, strict=True):
            columns = _roles_in(pieces) | {role: pieces["X"][name] for role, name in self.reader.named.items()}
            if not self.lazy:
                columns = {role: column.copy() for role, column in columns.items()}
            all_pieces.append({"X": np.empty((length, 0)), **columns})
        no_features = Schema(n_features=0, names=None, categorical=())
        return replace(self, reader=Reader(no_features, self.reader.read_y, named={}), pieces=all_pieces)

    def block(self, k: int) -> Block:
        """Read a block of a table that is not lazy, on this thread."""
        return _read(self.reader, self.pieces[k])


def attached_name(role: str) -> str:
    """Return the column name of a role's series, once we have put it in the frame that it came from."""
    return f"<{role}>"


def count_rows(pieces: list[Delayed], runner: Runner) -> list[int]:
    return runner.compute([task("count-rows", _length, piece) for piece in pieces], "Counting rows")


def _length(piece: Any) -> int:
    return int(piece.shape[0])


def _roles_in(pieces: Pieces) -> dict[str, Any]:
    return {role: piece for role, piece in pieces.items() if role != "X"}


def _read(reader: Reader, pieces: Pieces) -> Block:
    X = pieces["X"]
    return X if isinstance(X, Block) else reader.read(X, _roles_in(pieces))  # A held block has been read already.


class _ReadReport(NamedTuple):
    length: int
    is_held: bool


def _read_if_small(
    reader: Reader, *inputs: Any, roles: tuple[str, ...], max_bytes: int, row_bytes: int
) -> tuple[Block | None, _ReadReport]:
    """Read a block if it fits in `max_bytes`. The `inputs` are its pieces, which `roles` names."""
    pieces = dict(zip(roles, inputs, strict=True))
    length = _length(pieces["X"])
    if length * row_bytes <= max_bytes:
        block = _read(reader, pieces)
        if sizeof(block) <= max_bytes:
            values = copy(block.values)  # A view would hold on to all that it is a part of.
            return block._replace(values=values), _ReadReport(length, is_held=True)
    return None, _ReadReport(length, is_held=False)


def _read_and_call(
    reader: Reader,
    *inputs: Any,
    function: Callable[..., Any],
    constants: dict[str, Any],
    rows: range | None,
    roles: tuple[str, ...],
) -> Any:
    """Do one task of `Table.map`. The `inputs` are the pieces that `roles` names, and then the shared values."""
    pieces, shared = inputs[: len(roles)], inputs[len(roles) :]
    block = _read(reader, dict(zip(roles, pieces, strict=True)))
    if rows is not None and block.values.shape[0] != len(rows):
        raise ValueError(
            f"A chunk that had {len(rows)} rows now has {block.values.shape[0]}: the data changed while it was being "
            "read. Persist it, or write it to a file first."
        )
    first_row = 0 if rows is None else rows.start
    return function(block, first_row, *shared, **constants)
