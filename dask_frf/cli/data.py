"""A command's DATA argument comes with the flags that say how to read it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from dask_frf.files import ReadOptions
    from dask_frf.files.parts import Parts

# The columns that must be in the data, by what needs them, such as "--target". None stands for a flag left out.
NeededColumns = dict[str, Collection[str | None]]

FORMATS = ["csv", "parquet", "arff", "zarr"]  # Importing them from `files` would slow `--help`.
READ_FLAGS = [
    click.option("--format", type=click.Choice(FORMATS), help="If the name does not tell."),
    click.option("--delimiter", help="CSV: what separates cells, or 'tab'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark."),
    click.option("--header/--no-header", default=None, help="CSV: whether the first row has names."),
    click.option("--skip-rows", type=int, help="CSV: lines of title above the table."),
    click.option("--missing", multiple=True, metavar="TEXT", help="CSV: another marker for a missing value."),
    click.option("--encoding", default="utf-8", help="CSV and ARFF: if the text is not UTF-8."),
    click.option("--categorical", multiple=True, metavar="NAME", help="A column of categories that look like numbers."),
]


@dataclass(frozen=True)
class Data:
    """The command's DATA argument, and what the user has said about it."""

    location: str
    options: "ReadOptions"

    def checked_column_names(self, needed: NeededColumns) -> list[str]:
        """Return the names of all the data's columns, having checked that the needed ones are among them."""
        from dask_frf.files import column_names
        from dask_frf.table.schema import first_few

        names = column_names(self.location, self.options)
        for flag, given in (needed | {"--categorical": self.options.text_columns}).items():
            if absent := [name for name in given if name is not None and name not in names]:
                raise ValueError(
                    f"{flag} needs the column {first_few(absent)}, but the data has only {first_few(names, 30)}."
                )
        return names

    def check_output(self, output: str) -> None:
        """Refuse, before any work, an --output that is the data itself or whose format is unknown."""
        from dask_frf.files import is_read_by, output_format

        if is_read_by(output, self.location, self.options):
            raise ValueError("--output is the data itself, which would be lost. Choose another path.")
        output_format(output)

    def read(
        self,
        columns: Collection[str],
        as_text: Collection[str] = (),
        categories: Mapping[str, Collection[str]] | None = None,
    ) -> "Parts":
        """Read some columns. Those in `as_text` stay text, as do those that --categorical names."""
        from dask_frf.files import read_parts

        text_columns = (*self.options.text_columns, *as_text)
        options = replace(self.options, text_columns=text_columns, categories=categories or {})
        return read_parts(self.location, options, columns)
