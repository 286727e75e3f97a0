from dataclasses import replace

import numpy as np
import pytest

from lfstudio.core.arrays import KeyedTexts
from lfstudio.core.cache import ArrayCache
from lfstudio.core.taxonomy import ABSTAIN
from lfstudio.embedding.batch import Batch
from lfstudio.ml.decisions import decide_labels
from lfstudio.ml.multi_intent import add_clause_intents, create_clause_batch
from lfstudio.text.grammar import split_clauses


def test_cached_clauses_equal_fresh_ones(gold, reader, tmp_path):
    texts = gold.text[:80].tolist()
    messages = Batch(texts, replace(reader, cache=ArrayCache(tmp_path)), is_persistent=True)
    generator = np.random.default_rng(0)
    for count in (0, 20, 20, 50, 5):
        rows = np.sort(generator.choice(len(texts), count, replace=False))
        by_row = {row: split_clauses(texts[row], "en") for row in rows.tolist()}
        expected = [(row, clause) for row in by_row if by_row[row][1:] for clause in by_row[row]]
        clauses = create_clause_batch(messages, rows)
        assert list(zip(clauses.message_rows.tolist(), clauses.texts, strict=True)) == expected
        if expected:
            assert np.array_equal(clauses.vectors, Batch([*clauses.texts], reader).vectors)


def test_cached_clause_vectors_need_no_texts(gold, reader, tmp_path):
    def fail_on_read():
        raise AssertionError("the texts were read")

    messages = Batch(
        gold.text[:40].tolist(), replace(reader, cache=ArrayCache(tmp_path)), is_persistent=True
    )
    vectors = create_clause_batch(messages, np.arange(40)).vectors
    assert len(vectors)
    reloaded = replace(messages, texts=KeyedTexts(messages.keys, fail_on_read))
    assert np.array_equal(create_clause_batch(reloaded, np.arange(40)).vectors, vectors)


@pytest.mark.parametrize(
    ("clause_intents", "require_best_guess", "expected"),
    [
        ([2, 1], True, [1, 2]),
        ([2, 3], True, [1]),
        ([2, 3], False, [1, 2, 3]),
        ([2, 2], False, [1]),
        ([2, ABSTAIN], False, [1]),
    ],
)
def test_only_differing_clauses_add_intents(reader, clause_intents, require_best_guess, expected):
    batch = Batch(["I want to return my order and ask for a refund"], reader)
    labels = decide_labels(np.array([[0, 0.7, 0.2, 0.1]]), [0, 1, 2, 3])
    labels = add_clause_intents(
        labels, batch, np.arange(1), lambda _: np.array(clause_intents), require_best_guess
    )
    assert labels.intents[labels.intents != ABSTAIN].tolist() == expected
