"""Delta encoding is lossless and small."""

import json

from hypothesis import given
from hypothesis import strategies as st

from model.data.storage.delta import apply_delta, compute_delta

contents = st.lists(st.sampled_from([b"a", b"}", b"\n", b"\xff", b"bc"])).map(b"".join)


@given(contents, contents)
def test_stored_delta_reproduces_target(source, target):
    assert apply_delta(source, json.loads(json.dumps(compute_delta(source, target)))) == target


def test_delta_of_one_deleted_item_is_small():
    items = [{"id": index, "bbox": [1, 2, 3, 4]} for index in range(1000)]
    source = json.dumps({"items": items}, indent=2).encode()
    target = json.dumps({"items": items[:500] + items[501:]}, indent=2).encode()
    assert len(json.dumps([compute_delta(source, target), compute_delta(target, source)])) < 300
