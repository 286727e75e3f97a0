"""Applying LFs against Snorkel's PandasLFApplier, and the latency of an LF's preview.

The messages are distinct texts of the public sets. Snorkel's applier gets each LF as one
precompiled pattern, and is timed on the first `--peer-messages` of them. Choosing the LFs tokenizes
20,000 messages first, so the lemmatizer is loaded and has cached the frequent words.
"""

import re
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction, PandasLFApplier

from benchmarks.common import create_parser, print_row
from lfstudio.analysis.preview import PreviewCorpus
from lfstudio.core.labels import Votes
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.batch import Batch, TextContext
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import EncoderSpec
from lfstudio.lfs.specs import KeywordSpec, NeighboursSpec, RegexSpec, Spec
from lfstudio.store.messages import PARTITION_SIZE
from lfstudio.text.tokens import count_ngrams, tokenize_texts
from tests.support.datasets import read_dataset
from tests.support.lfs import apply_specs

DATASETS = [
    "banking77/train",
    "clinc150/train",
    "snips/train",
    "atis/train",
    "airline_tweets/corpus",
    "apple_tweets/lemmatised",
]
INTENT_COUNT = 150
PHRASES_PER_LF = 4


def sample_corpus(data_directory: Path, size: int) -> list[str]:
    texts = pd.concat(
        [read_dataset(data_directory, name)["text"] for name in DATASETS]
    ).drop_duplicates()
    return texts.sample(size, random_state=0).tolist()


def build_specs(texts: list[str]) -> dict[str, Spec]:
    """Return a keyword LF and a regex LF an intent, made of the most frequent bigrams."""
    counts, terms = count_ngrams(tokenize_texts(texts[:20_000], "en"), (2, 2), 3, "inside")
    common = [terms[column] for column in np.argsort(-counts.getnnz(axis=0), kind="stable")]
    # A keyword with "not" matches "didn't" too, which the plain patterns beside it wouldn't.
    pairs = [term for term in common if re.fullmatch("(?!not )[a-z]{3,} (?!not)[a-z]{3,}", term)]
    specs: dict[str, Spec] = {}
    for intent in range(1, INTENT_COUNT + 1):
        *phrases, first, second = pairs[intent - 1 :: INTENT_COUNT][: PHRASES_PER_LF + 2]
        (a, b), (c, d) = first.split(), second.split()
        specs[f"words_{intent}"] = KeywordSpec(intent, tuple(phrases))
        specs[f"pattern_{intent}"] = RegexSpec(intent, rf"\b(?:{a}|{c})\b.*\b(?:{b}|{d})")
    return specs


def build_snorkel_lfs(specs: dict[str, Spec], texts: list[str]) -> list[LabelingFunction]:
    """Return the equivalent Snorkel LFs: one pattern each, with every inflection listed."""
    tokens = tokenize_texts(texts, "en")
    forms = defaultdict(list)
    for word, lemma in zip(tokens.words, tokens.lemmas, strict=True):
        forms[lemma].append(re.escape(word))

    def build_phrase_pattern(phrase: str) -> str:
        phrase_tokens = tokenize_texts([phrase], "en")
        words = [
            "|".join(forms[phrase_tokens.lemmas[id_]] or [phrase_tokens.words[id_]])
            for id_ in phrase_tokens.ids
        ]
        return r"(?:\s+|-)".join(f"(?:{word})" for word in words)

    def build_lf(name: str, spec: Spec) -> LabelingFunction:
        if isinstance(spec, KeywordSpec):
            alternation = "|".join(map(build_phrase_pattern, spec.phrases))
            # A word starts after a gap or a decimal number, and not inside a mention.
            spec = RegexSpec(spec.intent, rf"(?:(?<![@\w])|\d[.,:]\d+)(?:{alternation})\b")
        pattern = re.compile(spec.pattern, re.IGNORECASE)
        return LabelingFunction(name, lambda x: spec.intent if pattern.search(x.text) else -1)

    return [build_lf(name, spec) for name, spec in specs.items()]


def measure_applying(specs: dict[str, Spec], batches: list[Batch], peer_texts: list[str]) -> Votes:
    start = time.process_time()
    votes = Votes.concatenate([apply_specs(specs, batch) for batch in batches])
    our_seconds = time.process_time() - start
    applier = PandasLFApplier(build_snorkel_lfs(specs, peer_texts))
    start = time.process_time()
    matrix = applier.apply(pd.DataFrame({"text": peer_texts}), progress_bar=False)
    peer_seconds = (time.process_time() - start) * votes.row_count / len(peer_texts)
    our_matrix = votes.select_rows(np.arange(len(peer_texts))).to_matrix()
    print_row(
        f"{len(specs)} LFs on {votes.row_count:,} messages, tokenizing included: CPU seconds",
        our_seconds,
    )
    print_row(
        f"PandasLFApplier, scaled from {len(peer_texts):,} messages: CPU seconds", peer_seconds
    )
    print_row("times faster", peer_seconds / our_seconds, "20, aim 50")
    print_row(
        "votes that differ", f"{(our_matrix != matrix).sum()} of {(matrix >= 0).sum():,}", "0"
    )
    return votes


def measure_previews(specs: dict[str, Spec], batches: list[Batch], votes: Votes) -> None:
    taxonomy = Taxonomy()
    for intent in range(INTENT_COUNT):
        taxonomy = taxonomy.add_intent(f"intent {intent}")
    preview_corpus = PreviewCorpus(
        batches, list(map(str, range(votes.row_count))), votes, taxonomy, {}, 0
    )
    texts = batches[0].texts
    specs_by_kind = {
        "keyword": [spec for spec in specs.values() if isinstance(spec, KeywordSpec)][:40],
        "regex": [spec for spec in specs.values() if isinstance(spec, RegexSpec)][:40],
        "neighbours": [
            NeighboursSpec(1, tuple(texts[start : start + 12]), 0.5) for start in range(40)
        ],
    }
    for kind, kind_specs in specs_by_kind.items():
        preview_corpus.preview_lf(kind_specs[0])
        seconds = []
        for spec in kind_specs:
            start = time.process_time()
            preview_corpus.preview_lf(replace(spec, unless=("thanks",)))
            seconds.append(time.process_time() - start)
        print_row(
            f"preview of a {kind} rule: CPU ms at p95", np.percentile(seconds, 95) * 1000, "200"
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--peer-messages", type=int, default=10_000)
    options = parser.parse_args()
    texts = sample_corpus(options.data, options.messages)
    specs = build_specs(texts)
    context = TextContext("en", Embedder(EncoderSpec(), None))
    batches = [
        Batch(texts[start : start + PARTITION_SIZE], context)
        for start in range(0, len(texts), PARTITION_SIZE)
    ]
    measure_previews(
        specs, batches, measure_applying(specs, batches, texts[: options.peer_messages])
    )


if __name__ == "__main__":
    main()
