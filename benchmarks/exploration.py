"""The run time of `explore`, and how well the report's map keeps intents together."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from benchmarks.common import create_parser, create_workspace, print_row
from lfstudio.core.arrays import FloatArray
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec
from lfstudio.report.message_views import MAX_MAP_POINTS, compute_layout
from tests.support.datasets import read_dataset


def time_exploration(data_directory: Path, size: int) -> None:
    tweets = read_dataset(data_directory, "airline_tweets/corpus").drop_duplicates("text")
    with create_workspace() as workspace:
        workspace.run_cli("import", "air", workspace.write_corpus(tweets.head(size)))
        for cache in ("nothing cached", "vectors cached"):
            start = time.perf_counter()
            workspace.run_cli("explore", "air")
            duration = f"{time.perf_counter() - start:.1f} s"
            print_row(f"`explore` on {size:,} tweets, {cache}", duration, "60 s; aim 30 s")


def compare_layouts(data_directory: Path, size: int) -> None:
    messages = read_dataset(data_directory, "banking77/test").sample(frac=1, random_state=0)[:size]
    vectors = Embedder(EncoderSpec(), None).embed_texts(list(messages.text))
    methods = {
        "our map": compute_layout,
        "t-SNE": TSNE(random_state=0).fit_transform,
        "PCA": PCA(2, random_state=0).fit_transform,
    }
    for name, method in methods.items():
        start = time.process_time()
        points = method(vectors)
        seconds = time.process_time() - start
        value = f"{compute_neighbour_purity(points, messages.label):.3f} in {seconds:.1f} CPU s"
        print_row(f"banking77 test, {name}: of 10 nearest dots, share of the same intent", value)


def compute_neighbour_purity(points: FloatArray, labels: pd.Series) -> float:
    intents = pd.factorize(labels)[0]
    neighbours = KDTree(points).query(points, 11)[1][:, 1:]
    return float(np.mean(intents[neighbours] == intents[:, None]))


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--size", type=int, default=16_000, help="messages to explore")
    options = parser.parse_args()
    time_exploration(options.data, options.size)
    compare_layouts(options.data, min(options.size, MAX_MAP_POINTS))
