"""A table: blocks of rows that tasks can read."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import Any

import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof

from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.table.block import Block, Reader, rows_of
from dask_frf.table.schema import Schema

# One block's X, y, sample_weight and groups: slices, or for a lazy table the tasks that give them.
Pieces = dict[str, Any]
BESIDE = "<{}>"  # the name of a role's series, once we have put it in a frame
PARTITION_BYTES = 128 << 20  # what we suppose of a partition whose length Dask does not know
_MOST_HELD = 256  # blocks. More would be too small to be worth their further tasks


@dataclass(frozen=True)
class Table:
    reader: Reader
    pieces: list[Pieces]
    lengths: list[int] | None  # None until they are counted
    lazy: bool
    row_bytes: int  # of the features, as the source gives them
    runner: Runner  # data that this process holds is read by its own threads
    unordered: bool = False  # whether a block's rows may come in another order each time
    held: dict[int, Any] = field(default_factory=dict)  # dependencies that give some blocks, until they are cleared
    text_row_bytes: int = 0  # on average, beyond `row_bytes`. A lazy table's are not known

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    def has(self, role: str) -> bool:
        return role in self.pieces[0] or role in self.reader.named

    @property
    def column_names(self) -> dict[str, str]:
        """By role, for the columns that the user named."""
        return {role: name for role, name in self.reader.named.items() if name != BESIDE.format(role)}

    @property
    def n_rows(self) -> int:
        return self.bounds[-1]

    @cached_property
    def bounds(self) -> list[int]:
        assert self.lengths is not None
        return [0, *accumulate(self.lengths)]

    @property
    def longest_block(self) -> int:
        """The rows of the longest block, or a guess at them if they have not been counted."""
        return max(PARTITION_BYTES // self.row_bytes, 1) if self.lengths is None else max(self.lengths)

    def check_fixed_order(self) -> None:
        """Refuse to make a lazy result that only its row order would tie to the rows."""
        if self.unordered:
            raise ValueError(
                "X comes from a merge or shuffle, or from a sort that needs one, so its rows may be in another order "
                "each time that Dask computes them, and the results could not be matched to them. Use "
                "forest.predict_frame(X, keep=[...]), which puts each row's scores beside its keys, or call "
                "X.persist() first."
            )

    def split(self, most_rows: int) -> "Table":
        """Cut the blocks of a counted, lazy table, so that none has more than `most_rows`."""
        assert self.lengths is not None
        pieces, lengths = [], []
        for source, length in zip(self.pieces, self.lengths, strict=True):
            for start in range(0, length, most_rows) or [0]:
                rows = {"start": start, "stop": min(start + most_rows, length)}
                pieces.append({role: task("split-rows", rows_of, piece, **rows) for role, piece in source.items()})
                lengths.append(rows["stop"] - start)
        return replace(self, pieces=pieces, lengths=lengths)

    def counted(self) -> "Table":
        """The table with its rows numbered, which takes a pass if Dask does not know the chunks' sizes."""
        if self.lengths is not None:
            return self
        return replace(self, lengths=count_rows([pieces["X"] for pieces in self.pieces], self.runner))

    def holding(self, room: int) -> "Table":
        """As `counted`, but a lazy table keeps the blocks that fit their share of some bytes, to read them once."""
        too_large = self.lengths is not None and self.n_rows * self.row_bytes > room
        if not (self.lazy and room) or too_large or len(self.pieces) > _MOST_HELD:
            return self.counted()
        reader, share = self.runner.share("schema", self.reader), room // len(self.pieces)
        call = {"roles": tuple(self.pieces[0]), "room": share, "row_bytes": self.row_bytes}
        reads = [task("read", _read_if_small, reader, *pieces.values(), **call) for pieces in self.pieces]
        blocks, reports = self.runner.keep("rows", reads, "Reading")
        lengths, are_held = zip(*reports, strict=True)
        return replace(self, lengths=self.lengths or list(lengths), held=dict(compress(enumerate(blocks), are_held)))

    def map(
        self,
        name: str,
        function: Callable[..., Any],
        *shared: Any,
        by_block: Mapping[str, Sequence[Any]] | None = None,
        **constants: Any,
    ) -> list[Delayed]:
        """A task for each block: `function(block, number of its first row, *shared, **constants)`.

        `by_block` has further constants, with a value for each block.
        """
        reader, tasks = self.runner.share("schema", self.reader), []
        for k, source in enumerate(self.pieces):
            rows = None if self.lengths is None else range(self.bounds[k], self.bounds[k + 1])
            own = {key: values[k] for key, values in (by_block or {}).items()}
            pieces = {"X": self.held[k]} if k in self.held else source
            call = {"function": function, "constants": constants | own, "rows": rows, "roles": tuple(pieces)}
            tasks.append(task(name, _on_block, reader, *pieces.values(), *shared, **call))
        return tasks

    def with_text_dates(self, columns: tuple[int, ...]) -> "Table":
        """Read some columns of text as dates, in place of categories."""
        categorical = tuple(j for j in self.schema.categorical if j not in columns)
        guessed = tuple(j for j in self.reader.guessed if j not in columns)
        schema = self.schema._replace(categorical=categorical, text_dates=columns)
        self.held.clear()  # those blocks have categories
        return replace(self, reader=self.reader._replace(schema=schema, guessed=guessed))

    def without_features(self) -> "Table":
        """Return the other columns, as copies if they are in memory. Those of a lazy table must be apart from X."""
        assert self.lengths is not None
        pieces = []
        for each, length in zip(self.pieces, self.lengths, strict=True):
            named = {role: each["X"][name] for role, name in self.reader.named.items()}
            columns = {role: column for role, column in (each | named).items() if role != "X"}
            columns = columns if self.lazy else {role: column.copy() for role, column in columns.items()}
            pieces.append({"X": np.empty((length, 0)), **columns})
        return replace(self, reader=Reader(Schema(0, None, ()), self.reader.read_y, {}), pieces=pieces)

    def block(self, k: int) -> Block:
        """Read a block of a table that is not lazy, on this thread."""
        return _read(self.reader, self.pieces[k])


def count_rows(pieces: list[Delayed], runner: Runner) -> list[int]:
    return runner.compute([task("count-rows", _length, piece) for piece in pieces], "Counting rows")


def _length(piece: Any) -> int:
    return int(piece.shape[0])


def _read(reader: Reader, pieces: Pieces) -> Block:
    X, parts = pieces["X"], {role: piece for role, piece in pieces.items() if role != "X"}
    return X if isinstance(X, Block) else reader.read(X, parts)


def _read_if_small(
    reader: Reader, *inputs: Any, roles: tuple[str, ...], room: int, row_bytes: int
) -> tuple[Block | None, tuple[int, bool]]:
    length = _length(inputs[0])
    if length * row_bytes <= room:
        block = _read(reader, dict(zip(roles, inputs, strict=True)))
        if sizeof(block) <= room:  # a copy, since a view would hold on to all that it is a part of
            return block._replace(values=copy(block.values)), (length, True)
    return None, (length, False)


def _on_block(
    reader: Reader, *inputs: Any, function: Any, constants: Any, rows: range | None, roles: tuple[str, ...]
) -> Any:
    block, shared = _read(reader, dict(zip(roles, inputs, strict=False))), inputs[len(roles) :]
    if rows is not None and block.values.shape[0] != len(rows):
        raise ValueError(
            f"A chunk that had {len(rows)} rows now has {block.values.shape[0]}: the data changed while it was being "
            "read. Persist it, or write it to a file first."
        )
    return function(block, rows.start if rows is not None else 0, *shared, **constants)
