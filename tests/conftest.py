import os
import shutil

import pytest
from hypothesis import settings
from support import EXAMPLES, document

os.environ.update(TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true")
os.environ.pop("XLA_FLAGS", None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def with_an_empty_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """A default sweep of the example with the clearest answer: its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("swept")
    shutil.copy(EXAMPLES / "trig_broadcast.py", folder)
    return folder / "run", document("sweep", "trig_broadcast.py", "-o", "run", cwd=folder)
