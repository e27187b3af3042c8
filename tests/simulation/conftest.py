import pytest

from tests.simulation.history import history
from tests.simulation.world import World

pytest.register_assert_rewrite("tests.simulation.releases", "tests.simulation.stories")


@pytest.fixture
def world():
    """pytest shows its history if the test fails."""
    with World() as made:
        yield made
        print(*history(made), sep="\n")
