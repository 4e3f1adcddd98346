"""The one route from a table of scores to a verdict and a report. Every command that judges ends here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.evaluation import Comparison
from fieldgen.evaluation.comparison.tables import write_csv
from fieldgen.reporting._verdict import all_checks, summary
from fieldgen.reporting.checks import Check


@dataclass(frozen=True, repr=False)
class Judgement:
    """What was found. It prints as the verdict.

    Attributes
    ----------
    table
        The rows of scores.csv, from which alone the verdict follows.
    title, outline, notes, facts
        For the page: what was judged and on how much, what a reader must know, and the settings.
    advice
        What would improve the samples, if a trial showed something.
    comparisons, cases, ranks
        What is pictured: comparisons by their titles, or the maps of some reconstructed cases and
        the rank histogram of each ensemble.
    """

    table: pd.DataFrame
    title: str
    outline: str = ""
    notes: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    comparisons: Mapping[str, Comparison] = field(default_factory=dict)
    cases: xr.Dataset | None = None
    ranks: xr.Dataset = field(default_factory=xr.Dataset)
    advice: str = ""

    @property
    def comparison(self) -> Comparison:
        """The comparison that `judge` made."""
        return next(iter(self.comparisons.values()))

    @cached_property
    def checks(self) -> dict[str, list[Check]]:
        """The first generator's checks, by channel. A lone channel is called ""."""
        return next(iter(all_checks(self.table).values()))

    def save(
        self,
        out: PathLike,
        *,
        title: str = "",
        inputs: Iterable[PathLike | None] = (),
        overwrite: bool = False,
    ) -> None:
        """Write report.html, scores.csv and overview.png into the folder `out`, but never over `inputs`."""
        with Output(out, "report", overwrite, inputs).writing() as folder:
            replace(self, title=title or self.title).write_into(folder)

    def write_into(self, folder: Path) -> None:
        """Make the folder, and write the three files."""
        from fieldgen.reporting._page import render_page
        from fieldgen.reporting._pictures import draw_cases, draw_comparisons

        pictures = (
            draw_comparisons(self.comparisons) if self.cases is None else draw_cases(self.cases, self.ranks)
        )
        notes = [*filter(None, [self.advice]), *self.notes]
        page = render_page(self.table, pictures, self.title, self.outline, notes, self.facts)
        folder.mkdir()
        write_csv(self.table, folder / "scores.csv")
        (folder / "report.html").write_text(page, encoding="utf-8")
        (folder / "overview.png").write_bytes(pictures.overview)

    def __repr__(self) -> str:
        return f"{summary(self.table)}\n{self.advice}".rstrip()
