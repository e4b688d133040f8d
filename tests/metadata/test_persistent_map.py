from random import Random

import pytest

from wirebroker.metadata.persistent_map import updated


@pytest.mark.parametrize("size", [5, 600, 3000])
def test_every_version_keeps_the_contents_that_a_copied_dict_would(size):
    random, expected = Random(size), {key: key for key in range(size)}
    versions = [(dict(expected), dict(expected))]
    for _ in range(300):
        keys = random.choices(range(size + 50), k=random.choice([1, 1, 3]))
        changes = {key: random.choice([None, 0, 7]) for key in keys}
        mapping = updated(versions[-1][0], changes)
        expected = {key: v for key, v in (expected | changes).items() if v is not None}
        assert len(mapping) == len(expected)
        for key in [*keys, random.randrange(size)]:
            assert (key in mapping, mapping.get(key, "no")) == (
                key in expected,
                expected.get(key, "no"),
            )
        versions.append((mapping, expected))
    assert all(dict(mapping.items()) == expected for mapping, expected in versions)


def test_a_removed_key_raises_and_a_new_one_comes_last():
    mapping = updated(dict.fromkeys(range(1000), "old"), {3: None, -1: "new"})
    with pytest.raises(KeyError):
        mapping[3]
    assert list(mapping) == [0, 1, 2, *range(4, 1000), -1]


def test_a_key_that_returns_comes_last():
    mapping = updated(updated(dict.fromkeys(range(1000), "old"), {0: None}), {0: "new"})
    assert list(mapping) == [*range(1, 1000), 0]
