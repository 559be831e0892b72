from concurrent.futures import ThreadPoolExecutor

import pytest

from ocsod.core.cache import DiskCache
from ocsod.core.files import open_database
from ocsod.schemas.geometry import Mask


def test_values_outlast_the_cache_and_keep_their_type(tmp_path):
    masks = (Mask(2, 3, "06"),)
    with DiskCache(tmp_path / "new/cache.sqlite", tuple[Mask, ...]) as cache:
        cache["full"], cache["empty"] = masks, ()
    with DiskCache(tmp_path / "new/cache.sqlite", tuple[Mask, ...]) as cache:
        assert (cache["full"], cache["empty"], cache.get("other")) == (masks, (), None)
        assert ("empty" in cache, "other" in cache) == (True, False)
        with pytest.raises(KeyError):
            cache["other"]


def test_threads_share_a_cache_in_a_file_that_has_other_tables(tmp_path):
    open_database(tmp_path / "cache.sqlite", "CREATE TABLE probes (key)", 1).close()
    with DiskCache(tmp_path / "cache.sqlite", int) as cache, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: cache.__setitem__(str(number), number), range(100)))
        assert list(pool.map(cache.get, map(str, range(100)))) == list(range(100))
