"""The chart of speed.py: our speed-up over each peer, by table."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

STYLES = {"oneDAL": ("#0072b2", "o"), "scikit-learn": ("#e69f00", "s"), "YDF": ("#009e73", "^")}


def draw(results, untuned, path):
    names = list(dict.fromkeys(result.table for result in results))
    figure = Figure((10, 1.6 + 0.28 * len(names)), dpi=130, layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, step in zip(panels, ("fit", "predict"), strict=True):
        for peer, (colour, marker) in STYLES.items():
            if points := [(getattr(each, step), names.index(each.table)) for each in results if each.peer == peer]:
                panel.scatter(*zip(*points, strict=True), color=colour, marker=marker, label=peer, zorder=3)
        for position, name in enumerate(names):
            if name in untuned:
                shade = panel.axhspan(position - 0.5, position + 0.5, color="0.94", linewidth=0, zorder=0)
                shade.set_label("not tuned on")
        panel.axvline(1, color="0.2", linewidth=1)
        panel.set(title=step, xscale="log", xlabel="dask-frf's speed-up (right of the line is faster)")
        panel.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        panel.xaxis.set_major_formatter("{x:g}x")
        panel.grid(color="0.87")
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
    panels[0].set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    keys = {label: handle for handle, label in zip(*panels[0].get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=len(keys), frameon=False)
    figure.savefig(path)
