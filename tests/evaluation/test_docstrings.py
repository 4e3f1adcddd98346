import doctest
import inspect

import pytest

from fieldgen import evaluation

SCORES = [name for name in evaluation.__all__ if name.islower() and not name.startswith("compare")]


@pytest.mark.parametrize("name", SCORES)
def test_every_score_has_an_example_that_holds(name):
    score = getattr(evaluation, name)
    (example,) = doctest.DocTestFinder().find(score, module=inspect.getmodule(score))
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)
