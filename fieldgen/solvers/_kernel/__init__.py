"""The scheme compiled for the CPU. One field runs from start to end inside the cache of one core.

_vectors  turns Python arithmetic into vector instructions
_compile  turns those into functions that Python can call
_fft      transforms eight or sixteen lines at once
_layout   what a kernel is compiled for, and where its arrays lie
_stages   one Runge–Kutta stage: the pointwise function, then the update
_kernel   the functions of one kernel
_backend  the time loop, and the spreading of fields over threads
"""

from fieldgen.solvers._kernel._backend import advance, prepare, supports

__all__ = ["advance", "prepare", "supports"]
