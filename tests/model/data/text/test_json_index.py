import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.data.text import json_index
from model.errors import ignore_progress

json_strings = st.text('[]{}"\\,é', max_size=5)
json_values = st.recursive(
    json_strings | st.integers(),
    lambda inner: st.lists(inner) | st.dictionaries(json_strings, inner),
    max_leaves=5,
)
json_objects = st.lists(st.dictionaries(json_strings, json_values, max_size=2), max_size=5)


@given(json_objects, json_values, st.sampled_from([None, 1]), st.integers(2, 40), st.sets(st.integers(0, 4)))
def test_indexing_and_editing_an_array_match_the_json_module(
    items, other, indent, chunk_bytes, deleted_indices
):
    data = json.dumps({"before": other, "items": items, "after": other}, indent=indent).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_index, "_SCAN_CHUNK_BYTES", chunk_bytes)
        array = json_index.index_top_level_arrays(data, ["items"], ignore_progress)["items"]
    assert [json.loads(array[index]) for index in range(len(array))] == items
    assert b"".join(array.iter_edited_chunks({}, [])) == array.to_bytes()
    rewritten = b"".join(
        array.iter_edited_chunks({index: None for index in deleted_indices if index < len(items)}, [b"{}"])
    )
    assert json.loads(rewritten) == [
        item for index, item in enumerate(items) if index not in deleted_indices
    ] + [{}]
