"""Discovery with each statistical stage off: `python -m benchmarks.discovery DATA ablate`.

The groups are scored in process, before they become LFs. A row in no group takes the nearest
centroid's, as a stand-in for labeling. Each figure is a mean over subsamples of the corpus.
"""

import tempfile
from collections.abc import Iterator, Mapping
from copy import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lfstudio.core.arrays import normalize_vectors
from lfstudio.core.cache import ArrayCache
from lfstudio.core.hashing import hash_text
from lfstudio.core.threads import limit_blas_threads
from lfstudio.discovery import DiscoveryParameters
from lfstudio.discovery.clustering import GroupFinder
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec
from lfstudio.ml.adaptation import AdaptationParameters
from lfstudio.ml.reference import ReferenceSet
from lfstudio.text.tokens import find_substantive_rows
from tests.support.datasets import read_dataset
from tests.support.metrics import compute_matched_accuracy

# The maximum row count of each split. DSTC11 has only one split, of which this takes half.
ROW_COUNTS = {
    "banking77/train": 3_000,
    "clinc150/val": 3_000,
    "snips/val": 700,
    "atis/train": 2_000,
    "dstc11_insurance/test": 456,
    "hint3_sofmattress/train": 328,
    "us_airline/train": 2_000,
    "cfpb/train": 600,
    "github_issues/train": 1_000,
}
TEXT_COLUMNS = {"Consumer complaint narrative": "text", "title": "text"}
SUBSAMPLE_FRACTION = 0.85
SUBSAMPLE_COUNT = 3

DEFAULTS = DiscoveryParameters()
ABLATIONS = {
    "all stages": DEFAULTS,
    "term embeddings": replace(DEFAULTS, adaptation=AdaptationParameters(max_term_weight=0)),
    "nuisance removal": replace(DEFAULTS, adaptation=AdaptationParameters(remove_nuisance=False)),
    "PCA": replace(DEFAULTS, adaptation=AdaptationParameters(component_count=384)),
    "deduplication": replace(DEFAULTS, deduplicate=False),
    "smoothing": replace(DEFAULTS, smoothing_hops=0),
    "wider graph for linkage": replace(DEFAULTS, linkage_neighbour_factor=1),
    "adaptive size balance": replace(DEFAULTS, size_balance=((0, 0.3),)),
    "size balance": replace(DEFAULTS, size_balance=((0, 0),)),
    "count factor": replace(DEFAULTS, count_factor=((0, 1),)),
    "reassignment": replace(DEFAULTS, reassignment_iterations=0),
    "duplicate cluster merging": replace(DEFAULTS, same_words_similarity=2),
    "outlier filtering": replace(DEFAULTS, max_outlier_similarity=-1, min_group_size=0),
}


def score_ablations(
    data_directory: Path,
    split: str,
    context: TextContext,
    ablations: Mapping[str, DiscoveryParameters],
) -> Iterator[dict[str, object]]:
    frame = read_dataset(data_directory, split).rename(columns=TEXT_COLUMNS).drop_duplicates("text")
    frame = frame.sample(min(ROW_COUNTS[split], len(frame)), random_state=0)
    frame = frame.sort_values("text", key=lambda texts: texts.map(hash_text))
    batch, gold = Batch(list(frame.text), context, is_persistent=True), frame.label.to_numpy()
    substantive_rows = np.flatnonzero(find_substantive_rows(batch.tokens))
    for seed in range(SUBSAMPLE_COUNT):
        rows = np.random.default_rng(seed).permutation(substantive_rows)
        rows = rows[: int(SUBSAMPLE_FRACTION * len(rows))]
        in_scope, out_of_scope = rows[gold[rows] != "oos"], rows[gold[rows] == "oos"]
        for stage, parameters in ablations.items():
            finder = GroupFinder(ReferenceSet(batch, np.ones(len(batch), bool)), parameters)
            for mode, count in {"given": len(set(gold[in_scope])), "estimated": None}.items():
                groups = finder.cluster_rows(rows, count, batch.cache)
                sums = np.array([batch.vectors[group].sum(axis=0) for group in groups])
                labels = (batch.vectors @ normalize_vectors(sums).T).argmax(axis=1)
                for label, group in enumerate(groups):
                    labels[group] = label
                is_excluded = ~np.isin(out_of_scope, np.concatenate(groups))
                yield {
                    "set": split.partition("/")[0],
                    "seed": seed,
                    "stage off": stage,
                    "count": mode,
                    "ACC": compute_matched_accuracy(labels[in_scope], gold[in_scope]),
                    "oos in no group": is_excluded.mean() if len(out_of_scope) else np.nan,
                }


def print_tables(scores: pd.DataFrame) -> None:
    """Print the first row in percent, and the others as differences from it."""
    for metric in ("ACC", "oos in no group"):
        for mode, subset in scores.groupby("count"):
            table = 100 * subset.pivot_table(metric, "stage off", "set", sort=False)
            table["mean"] = table.mean(axis=1)
            table.iloc[1:] -= table.iloc[0]
            print(f"\n{metric}, count {mode}\n{table.round(1).to_string()}")


def run_ablations(data_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as directory, limit_blas_threads():
        context = TextContext("en", Embedder(EncoderSpec(), None), ArrayCache(Path(directory)))
        scores = [
            score
            for split in ROW_COUNTS
            for score in score_ablations(data_directory, split, context, ABLATIONS)
        ]
    print_tables(pd.DataFrame(scores))
