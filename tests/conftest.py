from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"


@pytest.fixture(scope="session")
def corpus():
    """Other people's real files, with HTCondor's answers. They are kept outside the project."""
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real files is not in ../shared/corpus")
    return CORPUS
