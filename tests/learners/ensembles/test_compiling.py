"""A cache of compiled code that is damaged or cannot be written costs a compile, and nothing else."""

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from indb.learners.ensembles.pools.compiling import compiled


def double(value):
    return 2 * value


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def with_hole(data):
    return data[: len(data) // 4] + bytes(64) + data[len(data) // 4 + 64 :]


@pytest.mark.parametrize(("pattern", "damage"), [("*.nbi", lambda _: b""), ("*.nbc", with_hole)])
def test_a_damaged_cache_is_written_again(cache, pattern, damage):
    compiled(double)(1)
    [file] = cache.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    after_damage, later = compiled(double), compiled(double)
    assert after_damage(2) == 4 and not after_damage.stats.cache_hits
    assert later(3) == 6 and later.stats.cache_hits


def test_a_full_disk_does_no_harm(cache, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert compiled(double)(2) == 4
