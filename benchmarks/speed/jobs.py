"""Our side of the speed benchmark, where it isn't a command. Each job prints JSON."""

import json
import sys
import time

import numpy as np
from scipy import sparse

from benchmarks.speed.peers import read_texts


def embed_messages(messages_path: str, output_path: str) -> dict:
    from lfstudio.embedding.embedder import Embedder
    from lfstudio.embedding.model_files import EncoderSpec

    texts, embedder = read_texts(messages_path), Embedder(EncoderSpec(), None)
    embedder.embed_texts(["warm up"])
    start = time.perf_counter()
    vectors = embedder.embed_texts(texts)
    seconds = time.perf_counter() - start
    np.save(output_path, vectors)
    return {"seconds": seconds}


def fit_label_model(votes_path: str, class_count: str, output_path: str) -> dict:
    from lfstudio import LabelModel

    matrix = sparse.load_npz(votes_path) if votes_path.endswith(".npz") else np.load(votes_path)
    start = time.perf_counter()
    model = LabelModel(int(class_count))
    model.fit(matrix)
    np.save(output_path, model.predict(matrix))
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
