import os
from pathlib import Path

import pytest

# Tests run one process a core, and threads that share a core slow torch tenfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs CUDA")


@pytest.fixture(scope="session")
def real_data():
    """Return the path of a real sample file, or skip the test."""
    root = Path(os.environ.get("FIELDGEN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def find(name):
        if not (root / name).exists():
            pytest.skip(f"needs {name} in the folder that FIELDGEN_TEST_DATA names")
        return root / name

    return find


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return (status, stdout, stderr)."""
    from fieldgen.cli import main

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit_:
            status = exit_.code
        return status, *capsys.readouterr()

    return run
