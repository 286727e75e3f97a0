"""Small reference sets from the demo's sample, with the real encoder."""

from dataclasses import dataclass

import numpy as np
import pytest

from lfstudio.core.hashing import hash_text
from lfstudio.core.taxonomy import OTHER, Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.ml.reference import ReferenceSet


@dataclass(frozen=True)
class LabeledCorpus:
    reference: ReferenceSet
    taxonomy: Taxonomy
    true_classes: np.ndarray

    @property
    def is_unannotated(self):
        return ~np.isin(np.arange(len(self.true_classes)), list(self.reference.annotations))


@pytest.fixture(scope="session")
def make_corpus(reader):
    """A factory, from a frame of text and label. A label that isn't in `names` is `other`."""

    def create_corpus(frame, names=None, example_count=0):
        taxonomy = Taxonomy()
        for name in sorted(set(frame.label) - {"other"}) if names is None else names:
            taxonomy = taxonomy.add_intent(name)
        frame = frame.drop_duplicates("text").sort_values("text", key=lambda c: c.map(hash_text))
        ids = {name: class_id for class_id, name in taxonomy.names.items()}
        true_classes = np.array([ids.get(label, OTHER) for label in frame.label], int)
        annotations = {
            int(row): (intent.id,)
            for intent in taxonomy.intents
            for row in np.flatnonzero(true_classes == intent.id)[:example_count]
        }
        batch = Batch(list(frame.text), reader, is_persistent=True)
        return LabeledCorpus(
            ReferenceSet(batch, np.ones(len(batch), bool), annotations), taxonomy, true_classes
        )

    return create_corpus


@pytest.fixture(scope="session")
def shop(make_corpus, gold):
    return make_corpus(gold, example_count=4)
