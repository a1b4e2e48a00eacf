import pytest
from core.grid import Grid
from core.queues import Queue


@pytest.fixture
def new_grid(tmp_path):
    grids = []

    def make(**settings):
        grids.append(Grid(tmp_path / str(len(grids)), **settings))
        return grids[-1]

    yield make
    for grid in grids:
        grid.store.close()


@pytest.fixture
def grid(new_grid):
    return new_grid()


@pytest.fixture
def sites(new_grid):
    def make(limits=None, **settings):
        grid = new_grid(sites=settings, limits=limits)
        return grid, *(Queue(grid, name) for name in settings)

    return make
