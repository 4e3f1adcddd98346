"""The scheme compiled for the CPU. One field runs from start to end inside the cache of one core.

_vectors  turns Python arithmetic into vector instructions
_fft      transforms eight lines at once
_stages   one Runge–Kutta stage: the squared velocity, then the update
_loop     the time loop
_backend  lays out the memory, and spreads fields over threads
"""

from fieldgen.solvers._kernel._backend import advance, supports

__all__ = ["advance", "supports"]
