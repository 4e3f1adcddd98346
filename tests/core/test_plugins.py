import numpy as np
import pytest

from fieldgen.core import plugins
from fieldgen.io import formats

PLUGIN = """
import numpy as np
import xarray as xr

from fieldgen.io import formats

def read(path):
    return [xr.DataArray(np.loadtxt(path, skiprows=1), dims=("y", "x"), name="depth")]

formats.register("Depths", lambda path, head: head.startswith(b"DEPTHS"), read)
"""


@pytest.fixture(autouse=True)
def forgotten_afterwards(monkeypatch):
    monkeypatch.setattr(plugins, "SOURCES", {})
    monkeypatch.setattr(formats, "FORMATS", dict(formats.FORMATS))


def test_a_plugin_adds_a_format(cli, tmp_path):
    (tmp_path / "depths.py").write_text(PLUGIN)
    np.savetxt(tmp_path / "lake.txt", np.ones((5, 7)), header="DEPTHS", comments="")
    assert cli("info", tmp_path / "lake.txt")[0] == 1
    status, printed, _ = cli("info", "--plugin", tmp_path / "depths.py", tmp_path / "lake.txt")
    assert (status, "Depths" in printed, "y 5, x 7" in printed) == (0, True, True)


@pytest.mark.parametrize(
    ("source", "message"),
    [(None, "cannot be read"), ("\n1 / 0", "at line 2. ZeroDivision"), ("(", "SyntaxError")],
)
def test_a_plugin_that_fails_is_named(cli, tmp_path, source, message):
    if source:
        (tmp_path / "bad.py").write_text(source)
    status, _, error = cli("info", "a.nc", f"--plugin={tmp_path / 'bad.py'}")
    assert (status, "bad.py" in error, message in error) == (1, True, True)
