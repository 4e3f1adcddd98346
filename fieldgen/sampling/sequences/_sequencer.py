"""From what a user asks for to sequences that are ready to draw."""

from typing import Any

import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import Description
from fieldgen.fields.cadence import Cadence
from fieldgen.sampling.record.dates import Dates, Occasion
from fieldgen.sampling.record.sampler import Months, RecordSampler
from fieldgen.sampling.record.survey import Survey
from fieldgen.sampling.sequences._drawing import Sequences, Start
from fieldgen.sampling.sequences._fitting import fit_step, of_model, stride_of
from fieldgen.sampling.sequences._start import read_start
from fieldgen.sampling.sequences._times import covered_dates, time_axis
from fieldgen.sampling.sequences.step import Step


class Sequencer:
    """The sequences of one record. A step is fitted to the seasons that they pass through, and then kept."""

    def __init__(self, survey: Survey, sampler: RecordSampler) -> None:
        self._survey, self._cadence, self._steps = (
            survey,
            Cadence.of(survey.fields),
            dict[Months, dict[int, Step]](),
        )
        self._sampler = sampler.thinned(stride_of(sampler.record, self._cadence))

    def sequences(
        self, description: Description, occasion: Occasion, length: int, start: Any, progress: bool
    ) -> tuple[Sequences, xr.DataArray]:
        """They come with their times."""
        record, cadence, dates = self._sampler.record, self._cadence, None
        occasion.check(record.dates)
        past, last = (None, None) if start is None else read_start(start, self._survey, description, cadence)
        times = time_axis(self._survey.fields, cadence, length, occasion, last)
        if record.dates and record.cycle:
            terms = record.cycle.terms
            if past is not None and last is None and any(terms) and not occasion.months:
                raise FieldgenError(
                    f"The start has no date, and the context has {record.cycle.describe()}. Give the start a "
                    "time coordinate, or give --season."
                )
            dates = covered_dates(times, record.dates, terms.trend)
            if occasion.months or terms.harmonics or terms.months:
                occasion = Occasion(tuple(sorted(set(dates.month.tolist()))), occasion.years)
        samples = self._sampler.samples(occasion)
        if samples.months not in self._steps:
            self._steps[samples.months] = fit_step(samples, cadence, progress)
        steps, month = self._steps[samples.months], dates.month[0] if dates else 0
        if past is not None:
            before = dates and Dates.at(xr.DataArray(cadence.times(times.values[0], range(-len(past), 0))))
            drawn = samples.unfinished(past, before, dates and dates[:1])
            start = Start.of(drawn, steps[month], of_model(samples.drawer_of(month)), length)
        return Sequences(samples, steps, length, dates, start), times
