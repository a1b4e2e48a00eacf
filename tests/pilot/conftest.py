import pytest
from pilot.scripted import Pool


@pytest.fixture
def pool(tmp_path):
    """A server with no pilot yet."""
    pool = Pool(tmp_path)
    yield pool
    pool.close()
    assert not pool.pilots or "Traceback" not in pool.log


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """A server and one pilot, which must get through a whole module without a complaint."""
    pool = Pool(tmp_path_factory.mktemp("node"))
    pilot = pool.start_pilot()
    yield pool
    log = pool.log
    pool.close()
    assert len(log.splitlines()) == 2, log
    assert pilot.returncode == 0
    assert not any(pool.work_dir.iterdir())
