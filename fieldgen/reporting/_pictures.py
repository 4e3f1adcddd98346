"""Choose a report's pictures, which `fieldgen.evaluation.plots` draws."""

from collections.abc import Mapping, Sized
from typing import NamedTuple

import xarray as xr

from fieldgen.evaluation import Comparison
from fieldgen.evaluation.plots import cases, comparisons
from fieldgen.evaluation.plots.comparisons import png, shrunk
from fieldgen.reporting._table import heading

_MOST_CHANNELS = 8
_LINKS = "Links", "The correlation between each pair of channels at the same place."


class Pictures(NamedTuple):
    """PNGs: one to open the page with, and named ones under the heading and caption of each section."""

    overview: bytes
    sections: dict[tuple[str, str], list[tuple[str, bytes]]]
    notes: list[str]


def draw_comparisons(titled: Mapping[str, Comparison]) -> Pictures:
    """Every section for each channel of each comparison."""
    sections: dict[tuple[str, str], list[tuple[str, bytes]]] = {}
    by_channel = {title: comparison.by_channel() for title, comparison in titled.items()}
    for title, channels in by_channel.items():
        for name, channel in list(channels.items())[:_MOST_CHANNELS]:
            for section, (caption, draw) in comparisons.SECTIONS.items():
                if figure := draw(channel):
                    label = " · ".join(filter(None, [title, name]))
                    sections.setdefault((section, caption), []).append((label, png(figure)))
        if "link" in (curves := titled[title].curves):
            links = comparisons.links_figure(curves["link"], _MOST_CHANNELS)
            sections.setdefault(_LINKS, []).append((title, png(links)))
    firsts = [(title, next(iter(channels.values()))) for title, channels in by_channel.items()]
    overview = comparisons.overview_figure(list(channels.items()) if list(titled) == [""] else firsts)
    return Pictures(shrunk(png(overview)), sections, _note(channels))


def draw_cases(maps: xr.Dataset, ranks: xr.Dataset) -> Pictures:
    """The first channel opens the page, and the others follow."""
    names = maps["channel"].values
    drawn = [(str(name), png(cases.cases_figure(maps.sel(channel=name)))) for name in names[:_MOST_CHANNELS]]
    titled = ranks.rename({name: heading(str(name)) for name in ranks}).isel(channel=slice(_MOST_CHANNELS))
    sections = {("Rank histogram", cases.RANKS_CAPTION): [("", png(cases.ranks_figure(titled)))]}
    sections |= {("Other variables", cases.CAPTION): drawn[1:]} if drawn[1:] else {}
    return Pictures(drawn[0][1], sections, [cases.CAPTION, *_note(names)])


def _note(channels: Sized) -> list[str]:
    note = f"The first {_MOST_CHANNELS} of {len(channels)} channels are pictured."
    return [note] * (len(channels) > _MOST_CHANNELS)
