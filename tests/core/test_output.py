from pathlib import Path

import pytest

from fieldgen import FieldgenError
from fieldgen.core.outputs import Output

URLS = ["memory://bucket/x.zarr", "http://127.0.0.1:1/x.nc", "simplecache::memory://x.zarr"]


def test_an_earlier_output_stays_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")

    def write(failure=None):
        with Output(path, overwrite=True).writing() as partial:
            partial.write_text("new")
            if failure:
                raise failure

    with pytest.raises(KeyboardInterrupt):
        write(KeyboardInterrupt)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    write()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]


@pytest.mark.parametrize("url", URLS)
def test_a_url_is_refused_by_name_and_makes_no_folder(url, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for given in (url, Path(url)):
        with pytest.raises(FieldgenError, match=f"{url} is a URL"):
            Output(given)
    for command in (["sample", "--context", "a.npy", "--out", url], ["info", url], ["train", url]):
        status, _, error = cli(*command)
        assert status != 0
        assert url in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["2020-01-01T06:00.nc", "runs/a:/b.nc", "C:/a.nc"])
def test_a_colon_makes_no_url(name):
    assert Output(name).path == Path(name)
