import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests and the commands that they start share one new cache, and so compile each model once."""
    os.environ["SRVP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path_factory.mktemp("compiled"))
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])


@pytest.fixture(scope="session")
def shared():
    """The folder with `data/` and `formats/`: other people's data, which the repository does not hold."""
    if not os.environ.get("SRVP_TEST_DATA"):
        pytest.skip("SRVP_TEST_DATA is not set")
    return Path(os.environ["SRVP_TEST_DATA"])


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory, private_cache):
    """The smoke preset on the sample, trained once. Copy its folder before changing anything in it."""
    from srvp_jax import load_config, train

    return train(load_config("smoke").override(data={"loader": "memory"}), tmp_path_factory.mktemp("runs") / "smoke")
