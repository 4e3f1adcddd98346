"""The kernel estimator's error against context size, on spheres, beside the bound n^(−2/(d+6)).

On the unit sphere of dimension d the posterior is von Mises–Fisher, so the true score is known.
"""

import numpy as np
import pandas as pd
import torch
from _claims import result_name, sized_parser
from _results import publish
from scipy import special, stats
from torch.nn.functional import normalize

from fieldgen.models import choose_device
from fieldgen.models.papers.estimators import kernel_mean

DIMENSIONS = (1, 2, 4, 8)
AMBIENT = 32
QUERIES = 128
# The greatest power of 4 in the context sizes, and the contexts drawn of each size.
SIZES = {"smoke": (3, 2), "cpu": (7, 24), "full": (10, 200)}


def on_sphere(count: int, dimension: int) -> torch.Tensor:
    points = normalize(torch.randn(count, dimension + 1, dtype=torch.float64))
    return torch.nn.functional.pad(points, (0, AMBIENT - dimension - 1))


def true_mean(noisy: torch.Tensor, dimension: int, sigma: float) -> torch.Tensor:
    """E[x | y], which lies along y's projection on the sphere's own space."""
    inside = noisy * (torch.arange(AMBIENT) <= dimension)
    concentration = (inside.norm(dim=1, keepdim=True) / sigma**2).numpy()
    order = (dimension + 1) / 2
    length = special.ive(order, concentration) / special.ive(order - 1, concentration)
    return normalize(inside) * torch.from_numpy(length)


def squared_error(count: int, dimension: int) -> float:
    """Of the score from one context, at the theory's least noise."""
    sigma, device = count ** (-1 / (dimension + 6)), choose_device()
    noisy = on_sphere(QUERIES, dimension) + sigma * torch.randn(QUERIES, AMBIENT)
    inputs = noisy, on_sphere(count, dimension), noisy.new_ones(1), noisy.new_tensor(sigma**2)
    error = kernel_mean(*(part.to(device) for part in inputs)).cpu() - true_mean(noisy, dimension, sigma)
    return float(error.square().sum(1).mean()) / sigma**4


def main() -> None:
    size = sized_parser(__doc__).parse_args().size
    top, repeats = SIZES[size]
    counts = 4 ** np.arange(1, top + 1)
    torch.manual_seed(0)
    errors, slopes = pd.DataFrame({"n": counts}), []
    for dimension in DIMENSIONS:
        error = np.sqrt([np.mean([squared_error(int(n), dimension) for _ in range(repeats)]) for n in counts])
        rate = -2 / (dimension + 6)
        errors[f"d = {dimension}"], errors[f"bound, d = {dimension}"] = error, counts**rate
        fit = stats.linregress(np.log(counts[-4:]), np.log(error[-4:]))
        slopes.append(
            {
                "d": dimension,
                "slope": fit.slope,
                "standard error": fit.stderr,
                "bound's slope": rate,
                "verdict": "held" if fit.slope <= rate + 2 * fit.stderr else "did not hold",
            }
        )
    publish(
        "Error against context size, on spheres",
        f"Root mean squared error of the kernel estimator's score at σ = n^(−1/(d+6)), for a unit sphere of "
        f"dimension d in {AMBIENT} dimensions, over {repeats} contexts of {QUERIES} queries. The bound is "
        "shown with a constant of 1; the theory fixes only its slope.",
        errors,
        "The slope of log error against log n, over the four largest contexts. The claim holds if the error "
        "falls as fast as the bound, to within two standard errors.",
        pd.DataFrame(slopes),
        name=result_name("claims_manifolds", size),
        save=size != "smoke",
    )


if __name__ == "__main__":
    main()
