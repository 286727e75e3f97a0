"""Multi-intent detection: a message has several intents when its clauses have different ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lfstudio.core import arrays
from lfstudio.core.arrays import NO_INDICES, FloatArray, IntArray, KeyedTexts
from lfstudio.core.labels import EXPORTED_CLASS_COUNT, Labels
from lfstudio.core.taxonomy import OTHER
from lfstudio.embedding.batch import Batch
from lfstudio.ml.decisions import add_intents
from lfstudio.ml.ngram_features import MAX_TEXT_LENGTH
from lfstudio.text.grammar import split_clauses


@dataclass(frozen=True, eq=False)
class ClauseBatch(Batch):
    """Clauses of `messages`, with the row of each one's message.

    An LF edit changes little in which messages are split, so the clauses' keys and vectors
    accumulate in the messages' own cache.
    """

    messages: Batch = field(kw_only=True)
    message_rows: IntArray = field(kw_only=True)

    @cached_property
    def vectors(self) -> FloatArray:
        cache, inputs = self.messages.cache, (self.encoder_key,)
        cached = cache.load("clause-vectors", inputs, track_code=False) or {}
        missing_rows = np.flatnonzero(~np.isin(self.keys, cached.get("keys", NO_INDICES)))
        if len(missing_rows):
            texts = [self.texts[row] for row in missing_rows.tolist()]
            keys = self.keys[missing_rows]
            vectors = self.context.embedder.embed_texts(texts, persist=False).astype(np.float16)
            if cached:
                keys = np.append(cached["keys"], keys)
                vectors = np.vstack([cached["vectors"], vectors])
            keys, order = np.unique(keys, return_index=True)
            cached = {"keys": keys, "vectors": vectors[order]}
            cache.save("clause-vectors", inputs, cached, track_code=False)
        return cached["vectors"][np.searchsorted(cached["keys"], self.keys)].astype(np.float32)


def add_clause_intents(
    labels: Labels,
    batch: Batch,
    candidate_rows: IntArray,
    classify_clauses: Callable[[ClauseBatch], IntArray],
    require_best_guess: bool = False,
) -> Labels:
    """Add the clauses' intents to each of the ascending `candidate_rows` that has two or more.

    `classify_clauses` returns an intent id for each clause, or ABSTAIN. With
    `require_best_guess`, one of a row's clauses must have the whole message's `best_guess`.
    """
    clauses = create_clause_batch(batch, candidate_rows)
    if not len(clauses):
        return labels
    rows, intents = select_multi_intent_pairs(clauses.message_rows, classify_clauses(clauses))
    # Uncertainty between two intents that a message both has is no reason to abstain.
    confirmed_rows = rows[labels.best_guess[rows] == intents]
    labels = replace(labels, intent=labels.intent.copy())
    labels.intent[confirmed_rows] = labels.best_guess[confirmed_rows]
    is_accepted = np.isin(rows, confirmed_rows)
    if not require_best_guess:
        # The whole message's embedding can match no clause. Then it must at least rank the intent.
        is_ranked = (labels.classes[rows, :EXPORTED_CLASS_COUNT] == intents[:, None]).any(axis=1)
        is_accepted |= is_ranked | (labels.intent[rows] > OTHER)
    return add_intents(labels, rows[is_accepted], intents[is_accepted])


def select_multi_intent_pairs(rows: IntArray, intents: IntArray) -> tuple[IntArray, IntArray]:
    """Return the distinct (row, intent) pairs of the rows with two or more intents but `other`."""
    rows, intents = rows[intents > OTHER], intents[intents > OTHER]
    indices = np.sort(np.unique(arrays.pack_pairs(rows, intents), return_index=True)[1])
    indices = indices[np.bincount(rows[indices])[rows[indices]] > 1]
    return rows[indices], intents[indices]


def create_clause_batch(messages: Batch, rows: IntArray) -> ClauseBatch:
    """Return the clauses of those of the ascending `rows` that have more than one."""
    cached = messages.cache.load("clause-keys", ())
    cached = cached or dict.fromkeys(("split_rows", "message_rows", "keys"), NO_INDICES)
    if len(new_rows := np.setdiff1d(rows, cached["split_rows"], assume_unique=True)):
        message_rows, texts = _split_messages(messages, new_rows)
        message_rows = np.append(cached["message_rows"], message_rows)
        order = np.argsort(message_rows, kind="stable")
        cached = {
            "split_rows": np.append(cached["split_rows"], new_rows),
            "message_rows": message_rows[order],
            "keys": np.append(cached["keys"], arrays.hash_texts(texts))[order],
        }
        messages.cache.save("clause-keys", (), cached)
    is_requested = np.isin(cached["message_rows"], rows)
    message_rows, keys = cached["message_rows"][is_requested], cached["keys"][is_requested]
    lazy_texts = KeyedTexts(keys, lambda: _split_messages(messages, np.unique(message_rows))[1])
    return ClauseBatch(lazy_texts, messages.context, messages=messages, message_rows=message_rows)


def _split_messages(messages: Batch, rows: IntArray) -> tuple[IntArray, list[str]]:
    message_rows, texts = [], []
    for row in rows.tolist():
        clauses = split_clauses(messages.texts[row][:MAX_TEXT_LENGTH], messages.context.language)
        if len(clauses) > 1:
            message_rows += [row] * len(clauses)
            texts += clauses
    return np.array(message_rows, np.intp), texts
