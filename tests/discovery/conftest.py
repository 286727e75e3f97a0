import numpy as np
import pytest

from lfstudio.text.tokens import find_substantive_rows


@pytest.fixture(scope="session")
def demo_reference(make_reference, gold):
    """The demo's messages."""
    return make_reference(gold.text)


@pytest.fixture(scope="session")
def demo_rows(demo_reference):
    return np.flatnonzero(find_substantive_rows(demo_reference.batch.tokens))


@pytest.fixture(scope="session")
def gold_labels(demo_reference, gold):
    """The intent that each row of `demo_reference` was written for."""
    labels = dict(zip(gold.text, gold.label, strict=True))
    return np.array([labels[text] for text in demo_reference.batch.texts])


@pytest.fixture(scope="session")
def noise_rows(demo_rows, gold_labels):
    """The off-topic rows that are more than a greeting."""
    return demo_rows[gold_labels[demo_rows] == "other"]
