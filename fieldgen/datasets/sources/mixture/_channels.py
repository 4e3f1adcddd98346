"""Choose a task's linked channels from a scene's components and the fields derived from them."""

from collections.abc import Callable

import numpy as np

from fieldgen.datasets.sources.mixture._canvas import Canvas, filtered, random_map, standardised

# For each name, its odds of being chosen and the way to compute it.
Menu = dict[str, tuple[float, Callable[[], np.ndarray]]]


def flow_channels(canvas: Canvas, state: np.ndarray, number: int) -> dict[str, np.ndarray]:
    """`state` has axes (field, component, y, x): a vorticity, and perhaps a scalar that the flow carries."""
    vorticity, unit = state[:, 0], canvas.side / (2 * np.pi)
    kx, ky = canvas.kx * unit, canvas.ky * unit
    inverse = 1 / np.where(canvas.k > 0, canvas.k * unit, np.inf) ** 2

    def of_stream(multiplier: np.ndarray) -> np.ndarray:
        return filtered(vorticity, multiplier * inverse)

    def strain() -> np.ndarray:
        return np.hypot(of_stream(2 * kx * ky), of_stream(kx**2 - ky**2))

    wind = canvas.uniform(-1, 1) * canvas.chance(0.3)
    menu: Menu = {
        "vorticity": (14 if number == 1 else 5, lambda: vorticity),
        "u": (1, lambda: of_stream(1j * ky) + wind),
        "v": (1, lambda: of_stream(-1j * kx)),
        "speed": (1.5, lambda: np.hypot(of_stream(1j * ky) + wind, of_stream(-1j * kx))),
        "pressure": (1.3, lambda: filtered((strain() ** 2 - vorticity**2) / 2, inverse)),
        "stream_function": (0.3, lambda: of_stream(np.ones(1))),
        "strain": (0.6, strain),
        "enstrophy": (0.4, lambda: vorticity**2 / 2),
    }
    if state.shape[1] > 1:
        menu["scalar"] = (40, lambda: state[:, 1])
    return _choose(canvas, menu, number, ["u", "v"] if number > 1 and canvas.chance(0.45) else [])


def other_channels(canvas: Canvas, state: np.ndarray, number: int) -> dict[str, np.ndarray]:
    """The first component, mostly, with other components and with filtered or noisy relatives of it."""
    first = state[:, 0]

    def slope(axis: int) -> np.ndarray:
        return (np.roll(first, -1, axis) - np.roll(first, 1, axis)) / 2

    def relative() -> np.ndarray:
        moved = np.roll(first, canvas.rng.integers(-2, 3, 2), (1, 2))
        blurred = standardised(canvas.blurred(moved, canvas.uniform(0.5, 2.5)))
        return canvas.signed(0.7, 4) * blurred + canvas.source()()

    rare = 0.025 if number == 1 else 1
    menu: Menu = {
        "value": (3 if number > 1 else 1, lambda: first),
        "slope_x": (0.6 * rare, lambda: slope(2)),
        "slope_y": (0.6 * rare, lambda: slope(1)),
        "steepness": (0.7 * rare, lambda: canvas.blurred(np.hypot(slope(1), slope(2)), 0.6)),
        "detail": (0.5 * rare, lambda: first - canvas.blurred(first, canvas.uniform(1.5, 4))),
        "relative": (rare, relative),
        "response": (0.6 * rare, lambda: random_map(canvas)(standardised(relative()))),
    }
    for index in range(1, state.shape[1]):
        menu[f"component_{index}"] = (3 * rare, state[:, index].copy)
    return _choose(canvas, menu, number, ["value"] if number > 1 else [])


def gaussian_channels(canvas: Canvas, state: np.ndarray, number: int) -> dict[str, np.ndarray]:
    """Linear relatives only, so that a Gaussian scene gives a Gaussian task."""
    menu: Menu = {
        "value": (1, lambda: state[:, 0]),
        "component_1": (3, lambda: state[:, 1]),
        "relative": (1, lambda: state[:, 0] + canvas.source()()),
        "moved": (1, lambda: np.roll(state[:, 1], 2, -1) + canvas.source()()),
    }
    return _choose(canvas, menu, number, ["value"])


def _choose(canvas: Canvas, menu: Menu, number: int, names: list[str]) -> dict[str, np.ndarray]:
    """`names` and enough others from the menu to make `number`, in random order."""
    while len(names) < number:
        names.append(canvas.pick({name: odds for name, (odds, _) in menu.items() if name not in names}))
    return {names[i]: menu[names[i]][1]() for i in canvas.rng.permutation(number)}
