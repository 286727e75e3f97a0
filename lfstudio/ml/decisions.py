"""The decision rule from class probabilities to labels, for the label model and the classifiers."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from lfstudio.core.arrays import FloatArray, IntArray, pack_pairs, select_top_columns
from lfstudio.core.labels import MAX_INTENTS_PER_MESSAGE, STORED_CLASS_COUNT, Labels, LabelSource
from lfstudio.core.taxonomy import ABSTAIN, OTHER, Taxonomy

# The probability that a class needs to become `intent`. Higher trades coverage for precision.
DEFAULT_THRESHOLD = 0.5
# The same for an urgent intent, where a false negative costs more than a false positive.
URGENT_THRESHOLD = 0.2

_WORD_BOUNDARY = re.compile(r"[_.\-/]+|(?<=[a-z])(?=[A-Z])")


def decide_labels(
    probabilities: FloatArray,
    classes: Sequence[int],
    source: LabelSource = LabelSource.MODEL,
    urgent: Collection[int] = (),
    threshold: float = DEFAULT_THRESHOLD,
) -> Labels:
    """Label each row with its most probable class, or abstain on a tie or below `threshold`.

    `probabilities` is messages by `classes`. A row of zeros has no evidence.
    """
    labels = Labels.create_empty(len(probabilities))
    columns, top_probabilities = select_top_columns(probabilities, STORED_CLASS_COUNT)
    width = columns.shape[1]
    top_classes = np.asarray(classes)[columns]
    labels.classes[:, :width] = np.where(top_probabilities > 0, top_classes, ABSTAIN)
    labels.probabilities[:, :width] = top_probabilities

    rows = np.arange(len(labels))
    top_class = labels.classes[:, 0]
    guess_rank = (top_class == OTHER).astype(np.intp)
    labels.best_guess[:] = labels.classes[rows, guess_rank]
    labels.confidence[:] = labels.probabilities[rows, guess_rank]
    labels.source[top_class != ABSTAIN] = source

    first, second = labels.probabilities[:, :2].T
    intent = np.where((first >= threshold) & (first > second), top_class, ABSTAIN)
    is_urgent = np.isin(labels.classes, list(urgent)) & (labels.probabilities >= URGENT_THRESHOLD)
    labels.intent[:] = np.where(is_urgent[rows, guess_rank], labels.best_guess, intent)
    return add_intents(labels, np.nonzero(is_urgent)[0], labels.classes[is_urgent])


def add_intents(labels: Labels, rows: IntArray, intents: IntArray) -> Labels:
    """Append (row, intent) pairs to `labels.intents`, after each row's `intent` and its others."""
    existing = np.column_stack([labels.intent, labels.intents])
    rows = np.concatenate([np.nonzero(existing > OTHER)[0], rows[intents > OTHER]])
    intents = np.concatenate([existing[existing > OTHER], intents[intents > OTHER]])
    _, first_indices = np.unique(pack_pairs(rows, intents), return_index=True)
    order = first_indices[np.lexsort((first_indices, rows[first_indices]))]
    rows, intents = rows[order], intents[order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    within_limit = ranks < MAX_INTENTS_PER_MESSAGE
    merged = np.full_like(labels.intents, ABSTAIN)
    merged[rows[within_limit], ranks[within_limit]] = intents[within_limit]
    return replace(labels, intents=merged)


def get_name_texts(taxonomy: Taxonomy) -> tuple[list[str], IntArray]:
    """Return each intent's name as words and its description, with the class column of each."""
    pairs = [
        (text, column)
        for column, intent in enumerate(taxonomy.intents, start=OTHER + 1)
        for text in (_WORD_BOUNDARY.sub(" ", intent.name), intent.description)
        if text
    ]
    return [text for text, _ in pairs], np.array([column for _, column in pairs])
