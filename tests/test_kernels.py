import logging

import numba

from stream_hucb.kernels.jit import entry_point


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch, caplog):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    @entry_point
    def double(number: int) -> int:
        return 2 * number

    with caplog.at_level(logging.INFO, "stream_hucb"):
        assert double(21) == 42
    assert "NUMBA_CACHE_DIR" in caplog.text
