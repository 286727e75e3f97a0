import numpy as np
import pytest

from lfstudio.compiler.mining import mine_lfs
from lfstudio.core.hashing import hash_text
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.ml.reference import ReferenceSet


class MinedLFs:
    """LFs mined from (text, label) pairs. A label of None marks an unlabeled row."""

    def __init__(self, context, pairs, *, names=(), annotated=False, rejected=None):
        labels = dict(pairs)
        self.context, self.taxonomy = context, Taxonomy()
        for name in sorted({*labels.values(), *names} - {"other", None}):
            self.taxonomy = self.taxonomy.add_intent(name)
        texts = sorted(labels, key=hash_text)
        ids = {row: self.get_id(labels[text]) for row, text in enumerate(texts) if labels[text]}
        probabilities = np.zeros((len(texts), len(self.taxonomy.classes)), np.float32)
        probabilities[list(ids), list(ids.values())] = 1
        annotations = {row: (id_,) for row, id_ in ids.items()} if annotated else {}
        batch = Batch(texts, context, is_persistent=True)
        reference = ReferenceSet(batch, np.ones(len(texts), bool), annotations)
        rejected = {self.get_id(name): texts for name, texts in (rejected or {}).items()}
        self.specs_by_intent = mine_lfs(
            reference, probabilities, self.taxonomy, self.taxonomy.classes, rejected
        )
        self.specs = {
            f"{intent}.{variable}": spec
            for intent, specs in self.specs_by_intent.items()
            for variable, spec in specs.items()
        }

    def get_id(self, name):
        return self.taxonomy.get_intent(name).id

    def __getitem__(self, name):
        return self.specs_by_intent[self.get_id(name)]


@pytest.fixture(scope="session")
def mine_texts(reader):
    return lambda pairs, context=reader, **options: MinedLFs(context, pairs, **options)


@pytest.fixture(scope="session")
def labeled_texts(gold):
    return list(zip(gold.text, gold.label, strict=True))
