import os

# Set before numpy loads, as the command does.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["BAYESFIT_ENGINE"] = "embedded"

import pytest
from hypothesis import settings

from bayesfit.engines.cache import cache_directory
from bayesfit.engines.locate import find_cmdstan
from bayesfit.errors import BayesfitError

# CmdStan's makefiles read the optimisation level from O. The tests compile much and sample little, so -Og is quickest.
# Its slower binaries get a cache of their own, which pytest-xdist's workers inherit.
_cache = f"tests-O{os.environ.setdefault('O', 'g')}"
if cache_directory().name != _cache:
    os.environ["BAYESFIT_CACHE"] = str(cache_directory() / _cache)

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
pytest.register_assert_rewrite("support")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cmdstan"):
        try:
            find_cmdstan()
        except BayesfitError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"CmdStan is not usable: {error.cause}")
