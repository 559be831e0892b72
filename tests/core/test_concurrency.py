from itertools import count, islice

from hypothesis import given
from hypothesis import strategies as st

from ocsod.core.concurrency import Threads


@given(threads=st.integers(1, 5), lookahead=st.integers(0, 4), wanted=st.integers(1, 30))
def test_threads_keep_the_order_and_take_few_items_ahead(threads, lookahead, wanted):
    items = count()
    assert list(islice(Threads(threads, lookahead).map(str, items), wanted)) == [*map(str, range(wanted))]
    assert next(items) <= wanted + lookahead * (threads - 1)
