import pytest

from benchmarks.speedup import speedups, stock_front


def test_speedup_follows_its_definition():
    stock = stock_front([(1, 70), (4, 85), (5, 84), (8, 89), (9, 90.4), (16, 92)])
    # The lucky 91 is pooled with the 89 after it, so ours reaches 90 at 4 ms and no further.
    ours = [(1, 80), (4, 91), (8, 89)]
    assert speedups(ours, stock) == pytest.approx([4 / 2, 8 / 4**0.9, 9 / 4, 1])
