import pytest

from fieldgen.models import registry


@pytest.fixture
def own_parts():
    """Forget what the test registers."""
    tables = [(table, dict(table)) for table in registry._TABLES.values()]
    yield
    for table, before in tables:
        table.clear()
        table.update(before)
