"""Lay a summary out for a terminal or a notebook."""

from html import escape
from typing import NamedTuple

from dask_frf.printing import two_columns

Sections = dict[str, dict[str, str]]  # facts by name, under headings

_BAR = 24  # characters
# Styles are inline and set no text colour, so that they suit any theme and touch nothing else on the page.
_CELL = "padding:1px 12px 1px 0;text-align:left;vertical-align:top;overflow-wrap:anywhere"
_NO_MATHS = "tex2jax_ignore mathjax_ignore"  # else a notebook would typeset what lies between two dollar signs


class Ranking(NamedTuple):
    heading: str
    shares: list[tuple[str, float]]  # largest first

    def bars(self) -> list[tuple[str, str, float]]:
        """Each name, its share in figures, and its bar's length from 0 to 1."""
        return [(name, f"{share:6.1%}", share / self.shares[0][1]) for name, share in self.shares]


def as_text(title: str, sections: Sections, ranking: Ranking) -> str:
    bars = [(name, f"{share}  {'#' * round(_BAR * length)}") for name, share, length in ranking.bars()]
    blocks = [*((heading, list(facts.items())) for heading, facts in sections.items()), (ranking.heading, bars)]
    tables = [f"{heading}\n{two_columns(rows, indent='  ', name_width=20)}".rstrip() for heading, rows in blocks]
    return "\n\n".join([title, *tables])


def as_html(title: str, sections: Sections, ranking: Ranking) -> str:
    tables = [
        _table(heading, [(name, escape(fact)) for name, fact in facts.items()]) for heading, facts in sections.items()
    ]
    tables.append(_table(ranking.heading, [(name, _bar(share, length)) for name, share, length in ranking.bars()]))
    return (
        f'<div class="{_NO_MATHS}" style="border:1px solid #8886;border-radius:6px;padding:12px;max-width:900px">'
        f'<code style="overflow-wrap:anywhere">{escape(title)}</code>'
        f'<div style="display:flex;flex-wrap:wrap;gap:0 28px">{"".join(tables)}</div></div>'
    )


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    """Each row is a name, as text, and its value, as HTML."""
    cells = "".join(
        f'<tr style="background:none"><td style="{_CELL};opacity:.7;white-space:nowrap">{escape(name)}</td>'
        f'<td style="{_CELL}">{value}</td></tr>'
        for name, value in rows
    )
    return f'<div style="margin-top:12px"><b>{escape(heading)}</b><table style="margin:4px 0 0">{cells}</table></div>'


def _bar(share: str, length: float) -> str:
    bar = f"display:inline-block;width:{160 * length:.0f}px;height:.7em;margin-right:6px;background:#3b82c4"
    return f'<span style="white-space:nowrap"><span style="{bar}"></span>{share.strip()}</span>'
