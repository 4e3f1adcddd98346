"""What the checks share: their answers, and the sampling error of a difference between two scores."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fieldgen.reporting._table import Estimate

Answer = Literal["Yes", "Partly", "No", "Unclear"]
FALSE_ALARMS = 0.05
MORE_DATA = (2, 3, 5, 10, 20, 50, 100)


class Finding(NamedTuple):
    """An answer, the score that decided it, and the reason as a sentence."""

    answer: Answer
    score: str
    sentence: str


class Gap(NamedTuple):
    """By how much one score is worse than another."""

    size: float
    error: float
    dof: float

    @classmethod
    def between(cls, own: Estimate, other: Estimate, sign: int = 1) -> "Gap":
        """The errors are added as if independent, which is cautious: both rest on one reference."""
        if np.isnan(other.error):  # a distance between true sets scatters by less than its own size
            other = Estimate(other.value, other.value, own.dof)
        variance = own.error**2 + other.error**2
        weight = sum(each.error**4 / each.dof for each in (own, other))  # Welch and Satterthwaite
        dof = variance**2 / weight if weight else np.inf
        return cls(sign * (own.value - other.value), np.sqrt(variance), dof)

    def reach(self, chance: float, times: float = 1) -> float:
        """The size that sampling error exceeds with this chance, given so many times the data."""
        return float(stdtrit(self.dof * times, 1 - chance) * self.error / np.sqrt(times))

    def is_real(self, chance: float, times: float = 1) -> bool:
        return self.size == np.inf or self.size > self.reach(chance, times)


def more_data(enough: list[int]) -> str:
    """The remedy, from those of `MORE_DATA` that would be enough."""
    amount = f"about {enough[0]}" if enough else f"over {MORE_DATA[-1]}"
    return f"{amount} times as many independent fields in each set would settle it"
