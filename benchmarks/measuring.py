"""What the scripts share: their arguments, interleaved timing, and Markdown rows."""

import argparse
import math
import sys
import time
import traceback
import warnings
from pathlib import Path

ARGUMENTS = {
    "--threads": {"type": int, "default": 2, "help": "for every contestant"},
    "--rounds": {"type": int, "default": 3, "help": "the most runs of each contestant; the best counts"},
    "--scale": {"type": float, "default": 1.0, "help": "the share of each table's rows to use, for a trial"},
}


def command_line(description, names, *flags, data=True):
    """A parser of DATA, the names of the rows to run, and those of `ARGUMENTS` that are in `flags`."""

    def known(name):
        if name not in names:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(names)}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if data:
        parser.add_argument("data", type=Path, help="folder of Parquet files")
    parser.add_argument("names", nargs="*", type=known, default=list(names), help=f"only these of: {', '.join(names)}")
    for flag in flags:
        parser.add_argument(flag, **ARGUMENTS[flag])
    return parser


def scaled(n_rows, scale):
    return max(round(n_rows * scale), min(n_rows, 500))


def race(ours, theirs=(), rounds=3, patience=math.inf):
    """The best seconds of each call in `ours` and then in `theirs`, which take turns.

    One of theirs drops out once it has used `patience` seconds. Ours never do, as their first run may compile.
    """
    calls = [*ours, *theirs]
    times = [[] for _ in calls]
    for _ in range(rounds):
        for position, (call, taken) in enumerate(zip(calls, times, strict=True)):
            if position < len(ours) or sum(taken) < patience:
                taken.append(_seconds(call))
    return [min(taken) for taken in times]


def _seconds(call):
    # scikit-learn's threads can leave the warning filters empty. It then warns for every tree, which slows it.
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start


def run_each(names, measure):
    """A row that fails does not cost a long run its other rows. Returns an exit status."""
    failed = []
    for name in names:
        try:
            with warnings.catch_warnings():
                measure(name)
        except Exception:
            print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
            failed.append(name)
    return f"Failed: {', '.join(failed)}" if failed else 0


def header(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def row(*cells):
    print("|", " | ".join(map(_text, cells)), "|", flush=True)


def _text(cell):
    if isinstance(cell, float):
        return f"{cell:.3g}" if cell < 100 else f"{cell:,.0f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def times(ratio):
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"


def shape(X):
    return f"{X.shape[0]:,} x {X.shape[1]:,}"
