"""The pictures of the climate benchmark."""

import numpy as np
from _climate_scores import AIDED, COPIED, FLOOR, MODEL
from _climate_tables import BEST, JUDGED_SIZE, TITLES, means
from matplotlib.figure import Figure

PICTURED = {
    "altiplano": "tp",
    "western_amazon": "u10",
    "western_europe": "msl",
    "east_asia": "t2m",
    "north_sea_wind": "u10",
    "telangana_rain": "tp",
}
EACH = 3
CURVES = {MODEL: "C3o-", BEST: "C0s-", COPIED: "C7^--", FLOOR: "k:"}


def draw_fields(study, regions, path):
    """The first fields of four generators, on one colour scale for each region."""
    chosen = [region for region in regions if region.name in PICTURED] or regions
    names = [FLOOR, MODEL, "IAAFT" + AIDED, "Gaussian copula" + AIDED]
    figure = Figure(figsize=(13, 1.15 * len(chosen) + 0.6), layout="constrained")
    figure.suptitle(
        "Rain is drawn as its square root, and all else less the mean map of the references", size=9
    )
    panels = [part.subplots(len(chosen), EACH, squeeze=False) for part in _parts(figure, names)]
    for row, region in enumerate(chosen):
        variable = PICTURED.get(region.name, region.variables[0])
        drawn = study.fields(region, JUDGED_SIZE, None) | study.fields(region, JUDGED_SIZE, MODEL)
        true, *sets = (
            each.reshape(len(each), -1, *each.shape[-2:])[:, region.variables.index(variable)]
            for each in (region.reference.values, *(drawn[name] for name in names))
        )
        true, *sets = (
            each.clip(0) ** 0.5 if variable == "tp" else each - true.mean(0) for each in (true, *sets)
        )
        high = np.quantile(np.abs(true), 0.995)
        colours, low = ("YlGnBu", 0) if variable == "tp" else ("RdBu_r", -high)
        for axes, fields in zip(panels, sets, strict=True):
            for ax, field in zip(axes[row], fields, strict=False):
                ax.imshow(
                    field,
                    colours,
                    vmin=low,
                    vmax=high,
                    origin="lower",
                    aspect="auto",
                    interpolation="nearest",
                )
                ax.set(xticks=[], yticks=[])
        panels[0][row, 0].set_ylabel(f"{region.name.replace('_', ' ')}\n{variable}", size=8)
    figure.savefig(path, dpi=90)


def _parts(figure, names):
    for part, name in zip(figure.subfigures(1, len(names), wspace=0.03), names, strict=True):
        part.suptitle(name)
        yield part


def draw_sizes(scores, path):
    """A row for each of four scores, and a column for each variable of each split."""
    names = ["texture_error", "melr", "jsd", "correlation_error"]
    groups = scores.groupby(["split", "variable"], sort=False)
    figure = Figure(figsize=(1.6 * len(groups) + 1, 6.5), layout="constrained")
    columns = figure.subplots(len(names), len(groups), sharex=True, squeeze=False).T
    for axes, ((split, variable), part) in zip(columns, groups, strict=True):
        axes[0].set_title(f"{variable}, {split}", size=10)
        for ax, name in zip(axes, names, strict=True):
            found = means(part, name, ["size"]).sort_index()
            for generator, style in CURVES.items():
                ax.semilogx(found[generator], style, label=generator, markersize=4)
            ax.set_xticks(found.index, found.index)
            ax.minorticks_off()
            ax.set_ylim(bottom=0)
            ax.tick_params(labelsize=7)
    for ax, name in zip(columns[0], names, strict=True):
        ax.set_ylabel(TITLES[name], size=9)
    figure.supxlabel("Fields in the context", size=10)
    figure.legend(*columns[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=len(CURVES))
    figure.savefig(path, dpi=90)
