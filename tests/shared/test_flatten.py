from burnish.flatten import flatten_mapping


def test_nested_keys_are_joined_in_depth_first_order():
    mapping = {"a": {"b": {"c": 1}, "d": None}, "e": 2}
    assert list(flatten_mapping(mapping).items()) == [("a.b.c", 1), ("a.d", None), ("e", 2)]
    assert list(flatten_mapping(mapping, "_")) == ["a_b_c", "a_d", "e"]


def test_lists_are_leaves_and_empty_dicts_are_dropped():
    assert flatten_mapping({"a": [{"b": 1}], "c": {}}) == {"a": [{"b": 1}]}
