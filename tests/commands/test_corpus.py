import numpy as np
import pytest

from lfstudio.commands.corpus import Annotations, ResolvedReview
from lfstudio.core.hashing import hash_text
from lfstudio.core.labels import LabelSource
from lfstudio.store.annotations import StoredExample
from lfstudio.store.messages import StoredMessage

TEXT = "where is my parcel"
KEY = hash_text(TEXT)
EXAMPLES = {KEY: StoredExample(TEXT, (1,))}


def make_review(position, intent, timestamp="2027-01-01", is_held_out=False):
    message = StoredMessage(position=position, id=str(position), key=KEY, text=TEXT)
    return ResolvedReview(message, (intent,), is_held_out, timestamp)


@pytest.mark.parametrize("is_held_out", [False, True])
def test_review_outranks_an_example_for_its_own_message_only(is_held_out):
    annotations = Annotations(EXAMPLES, [make_review(12, 2, is_held_out=is_held_out)])
    rows, labels = annotations.get_labels(np.array([0, KEY, KEY]), np.array([10, 11, 12]))
    assert rows.tolist() == [1, 2]
    assert labels.intent.tolist() == [1, 2]
    assert labels.source.tolist() == [LabelSource.EXAMPLE, LabelSource.REVIEW]


def test_latest_review_labels_a_text_without_a_position():
    reviews = [make_review(1, 3, "2027-01-02"), make_review(2, 2, "2027-01-01")]
    annotations = Annotations(EXAMPLES, reviews)
    assert annotations.get_labels(np.array([KEY]))[1].intent.tolist() == [3]
    assert annotations.training_examples == {KEY: StoredExample(TEXT, (3,))}


def test_held_out_review_is_not_a_training_example():
    reviews = [make_review(1, 2, is_held_out=True)]
    assert Annotations(EXAMPLES, reviews).training_examples == EXAMPLES
    assert Annotations({}, reviews).training_examples == {}
