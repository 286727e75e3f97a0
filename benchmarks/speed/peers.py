"""The other tools' side of the speed benchmark. It runs in their environment, without lfstudio.

Each job prints JSON. Its `seconds` exclude imports and the reading of its input.
"""

import json
import sys
import time

import numpy as np
import pandas as pd

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_TIMED_EPOCHS = 3
_DEFAULT_EPOCHS = 100


def read_texts(path: str) -> list[str]:
    return pd.read_csv(path, dtype=str, keep_default_na=False).text.tolist()


def fit_topics(messages_path: str) -> dict:
    from bertopic import BERTopic

    texts = read_texts(messages_path)
    start = time.perf_counter()
    BERTopic().fit_transform(texts)
    return {"seconds": time.perf_counter() - start}


def embed_messages(messages_path: str, output_path: str) -> dict:
    from sentence_transformers import SentenceTransformer

    texts, model = read_texts(messages_path), SentenceTransformer(MODEL, device="cpu")
    model.encode(["warm up"])
    start = time.perf_counter()
    vectors = model.encode(texts)
    seconds = time.perf_counter() - start
    np.save(output_path, vectors)
    return {"seconds": seconds}


def predict_intents(messages_path: str, examples_path: str) -> dict:
    """Load the encoder, embed, classify and write. Fitting the classifier is not timed."""
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    texts, examples = read_texts(messages_path), pd.read_csv(examples_path)
    start = time.perf_counter()
    model = SentenceTransformer(MODEL, device="cpu")
    load_seconds = time.perf_counter() - start
    classifier = LogisticRegression().fit(model.encode(examples.text.tolist()), examples.label)
    start = time.perf_counter()
    intents = classifier.predict(model.encode(texts))
    pd.DataFrame({"text": texts, "intent": intents}).to_json(
        "peer.jsonl", orient="records", lines=True
    )
    return {"seconds": load_seconds + time.perf_counter() - start}


def compute_majority_vote(votes_path: str) -> dict:
    from snorkel.labeling.model import MajorityLabelVoter

    matrix = np.load(votes_path)
    start = time.perf_counter()
    MajorityLabelVoter(int(matrix.max()) + 1).predict_proba(matrix)
    return {"seconds": time.perf_counter() - start}


def fit_label_model(votes_path: str, class_count: str, output_path: str) -> dict:
    """Extrapolate the time of the default 100 epochs from two short fits."""
    from snorkel.labeling.model import LabelModel

    matrix, fit_seconds = np.load(votes_path), []
    warm_up_matrix = np.eye(3, dtype=int)
    LabelModel(2, verbose=False).fit(warm_up_matrix, n_epochs=1, progress_bar=False)
    for epochs in (1, 1 + _TIMED_EPOCHS):
        start = time.perf_counter()
        model = LabelModel(int(class_count), verbose=False)
        model.fit(matrix, n_epochs=epochs, seed=0, progress_bar=False)
        fit_seconds.append(time.perf_counter() - start)
    start = time.perf_counter()
    np.save(output_path, model.predict_proba(matrix).argmax(axis=1))
    predict_seconds = time.perf_counter() - start
    epoch_seconds = max(fit_seconds[1] - fit_seconds[0], 0) / _TIMED_EPOCHS
    return {
        "seconds": fit_seconds[0] + (_DEFAULT_EPOCHS - 1) * epoch_seconds + predict_seconds,
        "epochs": epochs,
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
