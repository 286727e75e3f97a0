"""Any number of distinct messages, made from BANKING77's training texts by a seeded recipe.

Nine in ten start as one text, and the rest as three to five texts of one intent in a row, like an
e-mail. Some get a greeting, a closing, an order number or a typo. A duplicate is resampled. A
smaller corpus is the start of a larger one.
"""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from tests.support.datasets import read_dataset

_OPENINGS = ["Hi,", "Hello.", "Hey", "Good morning,", "Quick one:", "Help!", "Me again.", "Sorry,"]
_CLOSINGS = [
    "Thanks.",
    "Please advise.",
    "Any ideas?",
    "It's urgent.",
    "Thank you!",
    "Let me know.",
]


def generate_messages(data_directory: Path, count: int, seed: int = 0) -> pd.DataFrame:
    """Return `count` messages, with the columns `id` and `text`."""
    texts = list(islice(_iter_distinct_texts(data_directory, random.Random(seed)), count))
    return pd.DataFrame({"id": [f"{seed}-{number}" for number in range(count)], "text": texts})


def _iter_distinct_texts(data_directory: Path, rng: random.Random) -> Iterator[str]:
    train = read_dataset(data_directory, "banking77/train")
    by_intent = train.groupby("label").text.agg(list).to_dict()
    labels, seen = train.label.tolist(), set()
    while True:
        length = rng.randint(3, 5) if rng.random() < 0.1 else 1
        text = _perturb_text(" ".join(rng.sample(by_intent[rng.choice(labels)], length)), rng)
        if text not in seen:
            seen.add(text)
            yield text


def _perturb_text(text: str, rng: random.Random) -> str:
    if rng.random() < 0.4:
        index = rng.randrange(len(text) - 1)
        typo = rng.choice(
            [text[index], text[index + 1] + text[index], text[index] + text[index + 1] * 2]
        )
        text = text[:index] + typo + text[index + 2 :]
    if rng.random() < 0.4:
        text = f"{rng.choice(_OPENINGS)} {text}"
    if rng.random() < 0.1:
        text = f"{text} Ref {rng.randrange(10**5, 10**6)}."
    if rng.random() < 0.3:
        text = f"{text} {rng.choice(_CLOSINGS)}"
    return text


def generate_label_matrix(
    row_count: int, lf_count: int, class_count: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return a sparse label matrix, which stores each vote plus one, and the true classes.

    Each LF votes for one class, fires on half of its rows, and is correct 60% to 95% of the time.
    """
    rng = np.random.default_rng(0)
    truth = rng.integers(class_count, size=row_count)
    rows_by_lf = []
    for lf in range(lf_count):
        class_rows = np.flatnonzero(truth == lf % class_count)
        true_positives = class_rows[rng.random(len(class_rows)) < 0.5]
        false_positives = rng.integers(
            row_count, size=int(len(true_positives) * (1 / rng.uniform(0.6, 0.95) - 1))
        )
        rows_by_lf.append(np.union1d(true_positives, false_positives))
    column = np.repeat(np.arange(lf_count), [len(rows) for rows in rows_by_lf])
    entries = (column % class_count + 1, (np.concatenate(rows_by_lf), column))
    return sparse.csr_array(entries, shape=(row_count, lf_count)), truth
