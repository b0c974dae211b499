"""The options of reading let a user settle what a file leaves ambiguous."""

import codecs
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

FORMATS = ("csv", "parquet", "arff", "zarr")
DEFAULT_MARKERS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")


@dataclass(frozen=True)
class ReadOptions:
    """What the command-line flags and a model say about the data. None leaves the choice to the reader."""

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    missing: Sequence[str] = ()
    encoding: str = "utf-8"
    text_columns: Sequence[str] = ()
    # The categories that a model knows in each column. They are never read as missing values.
    categories: Mapping[str, Collection[str]] = field(default_factory=dict)
    storage_options: dict[str, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.delimiter in ("\\t", "tab"):  # A real tab is hard to type in a shell.
            object.__setattr__(self, "delimiter", "\t")
        if self.format not in (None, *FORMATS):
            raise ValueError(f"--format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--delimiter must be one ASCII character or 'tab', not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise ValueError("--skip-rows cannot be negative.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None

    @property
    def codec(self) -> str:
        """The codec to open text with. For UTF-8, it skips a byte order mark."""
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding

    @property
    def markers(self) -> list[str]:
        """All the cells that stand for a missing value."""
        return [*DEFAULT_MARKERS, *self.missing]

    def markers_as_categories(self, name: str) -> set[str]:
        """Return the default markers, such as NA, that a model knows as categories of a column."""
        return set(DEFAULT_MARKERS).intersection(self.categories.get(name, ())).difference(self.missing, [""])

    def check_applies_to(self, format: str) -> None:
        """Refuse the flags that this format would ignore."""
        given = {
            "--delimiter": self.delimiter is not None,
            "--decimal": self.decimal is not None,
            "--header/--no-header": self.header is not None,
            "--skip-rows": self.skip_rows is not None,
            "--missing": bool(self.missing),
            "--encoding": self.codec != "utf-8-sig" and format != "arff",
        }
        if format != "csv" and (flags := [flag for flag, is_given in given.items() if is_given]):
            raise ValueError(f"{', '.join(flags)} cannot be used with {format} data. Leave it out.")
