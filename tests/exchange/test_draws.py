import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from exchange.openrtb.draws import draw, stream_of

compiled_draw = numba.njit(draw)


@given(st.integers(0, 2**32 + 64), st.integers(0, 2**53))
def test_compiled_and_plain_draws_agree(stream, number):
    assert 0 <= draw(stream, number) == compiled_draw(stream, number) < 1


def test_streams_are_uniform_and_unrelated():
    first = stream_of(0, "ties")
    draws = np.array([[draw(stream, n) for n in range(20_000)] for stream in (first, first + 1)])
    assert np.allclose(np.histogram(draws, bins=10, range=(0, 1))[0], 4000, rtol=0.06)
    assert abs(np.corrcoef(draws)[0, 1]) < 0.03
    assert abs(np.corrcoef(draws[0, 1:], draws[0, :-1])[0, 1]) < 0.03
