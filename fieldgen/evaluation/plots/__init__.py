"""All of fieldgen's pictures. Whole figures are drawn without pyplot, so they need no display.

    curves        one curve or score of a channel, on the caller's Axes
    maps          fields and maps of a channel, and their colours
    comparisons   whole figures of a comparison: for a paper, and for a report
    cases         reconstructions, a row for each case
    rows          any fields, a row for each set

Only `curves` is imported here, because the others load matplotlib.
"""

from fieldgen.evaluation.plots.curves import plot_curve, plot_score, rescaled

__all__ = ["plot_curve", "plot_score", "rescaled"]
