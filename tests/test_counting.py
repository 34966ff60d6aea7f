import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import satrnn
from satrnn import counting
from tests.builders import shared

pytestmark = pytest.mark.kernels

texts = st.lists(st.sampled_from(b"ab\x00\xff"), min_size=12, max_size=200).map(bytes)


def rows(text, offsets):
    first = max(offsets, default=1)
    return [(bytes(text[t - d] for d in offsets), text[t]) for t in range(first, len(text))]


def entropy(text, offsets):
    pairs = rows(text, offsets)
    joint, contexts = Counter(pairs), Counter(context for context, _ in pairs)
    return sum(math.log2(contexts[pair[0]] / joint[pair]) for pair in pairs) / len(pairs)


def witten_bell(text, offsets, learned):
    tables, costs = defaultdict(Counter), {}
    for t in range(1, len(text)):
        prefixes = [offsets[:k] for k in range(len(offsets) + 1)]
        keys = [bytes(text[t - d] for d in p) for p in prefixes if max(p, default=0) <= t]
        p = 1 / 256
        for key in keys:
            if seen := tables[key]:
                p = (seen[text[t]] + len(seen) * p) / (seen.total() + len(seen))
            if t < learned:
                seen[text[t]] += 1
        costs[t] = -math.log2(p)
    return costs


@given(texts, st.lists(st.integers(1, 9), unique=True, min_size=1, max_size=4))
def test_skipgrams_match_dictionaries(text, offsets):
    found, half = counting.skipgram(text, offsets), len(text) // 2
    assert found.in_sample == pytest.approx(entropy(text, offsets), abs=1e-12)
    assert found.online == pytest.approx(np.mean([*witten_bell(text, offsets, len(text)).values()]))
    frozen = witten_bell(text, offsets, half)
    assert found.heldout == pytest.approx(np.mean([frozen[t] for t in frozen if t > half]))
    assert {(c, y): n for c, y, n in found.patterns()} == Counter(rows(text, offsets))


@given(texts)
def test_greedy_offsets_match_a_plain_search(text):
    chosen = []
    for _ in range(4):
        left = [d for d in range(1, 8) if d not in chosen]
        chosen.append(min(left, key=lambda d: round(entropy(text, [*chosen, d]), 9)))
    assert counting.greedy_offsets(text, k=4, max_offset=7) == tuple(chosen)


def test_the_authors_text():
    text = shared("enwik_1024.txt")
    offsets = counting.greedy_offsets(text)
    assert offsets == (1, 8, 20, 3, 27, 2, 12, 7)
    for counts, in_sample, patterns, online, heldout in [
        (counting.skipgram(text, []), 4.7388, 52, 5.092, 4.944),
        (counting.skipgram(text, [1]), 2.0469, 231, 3.375, 3.073),
        (counting.skipgram(text, [1, 2, 3]), 0.3012, 401, 2.528, 1.841),
        (counting.skipgram(text, offsets[:4]), 0.0693, 712, 2.847, 2.260),
        (counting.skipgram(text, offsets), 0.0429, 834, 2.895, 2.238),
        (counting.ngram(text), 0.06645, 6180, 2.685, 1.860),
    ]:
        assert (counts.in_sample, counts.n_patterns) == (
            pytest.approx(in_sample, abs=5e-5),
            patterns,
        )
        assert (counts.online, counts.heldout) == pytest.approx((online, heldout), abs=6e-4)


def test_exclusive_or_is_one_bit_of_synergy():
    random = np.random.default_rng(0)
    bits = random.integers(0, 2, (6000, 2))
    text = np.column_stack([bits, 2 + (bits[:, 0] ^ bits[:, 1])]).astype(np.uint8).ravel()
    found = counting.synergy(text, offsets=[1, 2])
    direct = entropy(text, [1]) + entropy(text, [2]) - entropy(text, []) - entropy(text, [1, 2])
    assert found.in_sample[0] == pytest.approx(direct)
    assert found.heldout[0] == pytest.approx(direct, abs=0.02)
    assert abs(found.shuffled[0]) < 0.01
    # Here every byte is the exclusive or of two earlier ones.
    stream = [1, 0, 0, 0, 0, 0, 0]
    while len(stream) < 5000:
        stream.append(stream[-6] ^ stream[-7])
    assert counting.synergy(bytes(stream), offsets=[6, 7]).in_sample[0] == pytest.approx(
        1, abs=0.01
    )


def test_pmi_by_hand():
    found = counting.pmi(b"abababab", offset=1)
    assert found.table[ord("a"), ord("b")] == pytest.approx(math.log2((4 / 7) / 0.25))
    assert found.table[ord("a"), ord("a")] == -np.inf


def test_short_texts_and_bad_offsets():
    assert counting.greedy_offsets(b"abc") == (1, 2)
    assert counting.ngram(b"ab").in_sample == 0
    for offsets, message in [
        ([0], "at least 1"),
        ([2, 2], "differ"),
        ([9], "before a text"),
        (3, "list"),
    ]:
        with pytest.raises(satrnn.SatrnnError, match=message):
            counting.skipgram(b"abcdef", offsets)
