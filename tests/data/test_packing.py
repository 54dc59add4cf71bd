import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from esim_jax.data.packing import packing_grid, place


@given(st.lists(st.integers(0, 24), min_size=1, max_size=70))
def test_packing_holds_each_sentence_once_unbroken(lengths):
    lengths = np.array(lengths)
    placement = place(lengths, 24)
    slots = packing_grid(lengths, placement, 24, placement.rows)
    assert (slots >= 0).sum() == lengths.sum()
    for sentence in np.flatnonzero(lengths):
        start, row = placement.offset[sentence], placement.row[sentence]
        expected = 24 * sentence + np.arange(lengths[sentence])
        np.testing.assert_array_equal(slots[start : start + lengths[sentence], row], expected)
