"""Lay a summary out for a terminal or a notebook."""

from html import escape
from typing import NamedTuple

from dask_frf.printing import two_columns

Sections = dict[str, dict[str, str]]  # facts by name, under headings

_BAR_CHARACTERS = 24
_BAR_PIXELS = 160
_NAME_CHARACTERS = 20
# Styles are inline and set no text colour, so that they suit any theme and touch nothing else on the page.
_CELL_STYLE = "padding:1px 12px 1px 0;text-align:left;vertical-align:top;overflow-wrap:anywhere"
_NO_MATHS = "tex2jax_ignore mathjax_ignore"  # Otherwise a notebook would typeset the text between two dollar signs.


class Ranking(NamedTuple):
    """Names with their shares of a total, which are drawn as bars."""

    heading: str
    shares: list[tuple[str, float]]  # largest first

    def bars(self) -> list[tuple[str, str, float]]:
        """Return each name, its share as a percentage, and its bar's length from 0 to 1."""
        return [(name, f"{share:6.1%}", share / self.shares[0][1]) for name, share in self.shares]


def as_text(title: str, sections: Sections, ranking: Ranking) -> str:
    tables = [_text_table(heading, list(facts.items())) for heading, facts in sections.items()]
    bars = [(name, f"{share}  {'#' * round(_BAR_CHARACTERS * length)}") for name, share, length in ranking.bars()]
    return "\n\n".join([title, *tables, _text_table(ranking.heading, bars)])


def _text_table(heading: str, rows: list[tuple[str, str]]) -> str:
    return f"{heading}\n{two_columns(rows, indent='  ', name_width=_NAME_CHARACTERS)}".rstrip()


def as_html(title: str, sections: Sections, ranking: Ranking) -> str:
    tables = []
    for heading, facts in sections.items():
        tables.append(_html_table(heading, [(name, escape(fact)) for name, fact in facts.items()]))
    tables.append(
        _html_table(ranking.heading, [(name, _html_bar(share, length)) for name, share, length in ranking.bars()])
    )
    return (
        f'<div class="{_NO_MATHS}" style="border:1px solid #8886;border-radius:6px;padding:12px;max-width:900px">'
        f'<code style="overflow-wrap:anywhere">{escape(title)}</code>'
        f'<div style="display:flex;flex-wrap:wrap;gap:0 28px">{"".join(tables)}</div></div>'
    )


def _html_table(heading: str, rows: list[tuple[str, str]]) -> str:
    """Lay out rows that are each a name, as text, and its value, as HTML."""
    cells = "".join(
        f'<tr style="background:none"><td style="{_CELL_STYLE};opacity:.7;white-space:nowrap">{escape(name)}</td>'
        f'<td style="{_CELL_STYLE}">{value}</td></tr>'
        for name, value in rows
    )
    return f'<div style="margin-top:12px"><b>{escape(heading)}</b><table style="margin:4px 0 0">{cells}</table></div>'


def _html_bar(share: str, length: float) -> str:
    style = f"display:inline-block;width:{_BAR_PIXELS * length:.0f}px;height:.7em;margin-right:6px;background:#3b82c4"
    return f'<span style="white-space:nowrap"><span style="{style}"></span>{share.strip()}</span>'
