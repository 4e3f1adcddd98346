import os
import sys
import time
import warnings

import numpy as np
import pytest

import fieldgen
from fieldgen import FieldgenError
from fieldgen.core import plugins
from fieldgen.core.checkpoints import Checkpoints
from fieldgen.core.workers import map_by_number, map_in_order, start_workers


def test_results_come_in_order_with_few_under_way():
    begun = []

    def work(number):
        begun.append(number)
        time.sleep(0.02 * (number % 2 == 0))
        return number**2

    with start_workers(workers=2):
        results = map_in_order(work, range(10**9))
        assert [next(results) for _ in range(4)] == [0, 1, 4, 9]
        results.close()
    assert len(begun) <= 8


def test_only_missing_or_damaged_pieces_are_done_again(tmp_path):
    checkpoints, done = Checkpoints(tmp_path), []

    def work(number):
        done.append(number)
        return {"values": np.full(3, number)}

    list(map_in_order(work, [1], checkpoints))
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-30])
    list(map_in_order(work, [2], checkpoints))
    with map_by_number(work, [1, 2, 3], checkpoints) as piece:
        assert [piece(place)["values"].sum() for place in (2, 0, 1)] == [9, 3, 6]
    assert done == [1, 2, 1, 3]


def test_checkpoints_unpickle_nothing(tmp_path):
    Checkpoints(tmp_path).put("piece", 1)
    (file,) = tmp_path.iterdir()
    np.savez(file, outline=np.array([{}], object))
    assert Checkpoints(tmp_path).get("piece") is None


def test_other_processes_get_the_plugins_and_send_back_warnings_and_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "SOURCES", {})
    (tmp_path / "mine.py").write_text("def share(number):\n    return 6 / number\n")
    plugins.load_plugin(tmp_path / "mine.py")
    (tmp_path / "mine.py").unlink()
    share = sys.modules["fieldgen_plugin_mine"].share

    def work(number):
        warnings.warn(f"piece {number}", RuntimeWarning, stacklevel=1)
        return os.getpid(), share(number)

    with fieldgen.cluster(workers=2):
        with pytest.warns(RuntimeWarning, match="piece 2"):
            ((process, result),) = map_in_order(work, [2])
        with pytest.raises(ZeroDivisionError):
            list(map_in_order(work, [0]))
    assert (result, process == os.getpid()) == (3, False)


@pytest.mark.parametrize(
    ("options", "message"), [((0, None), "at least 1"), ((2, "tcp://127.0.0.1:1"), "not both")]
)
def test_a_wrong_choice_of_workers_is_refused(options, message):
    with pytest.raises(FieldgenError, match=message), fieldgen.cluster(*options):
        pass
