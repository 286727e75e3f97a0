import numpy as np
import pytest

from lfstudio.ml.adaptation import (
    NOT_NUISANCE,
    NUISANCE_KINDS,
    AdaptationParameters,
    adapt_embeddings,
    classify_nuisance_words,
)


def test_nuisance_words_are_distinguished_from_request_words(make_reference):
    text = "refund parcel baggage password to Barcelona in October, disgusting @someair"
    batch = make_reference(f"{text} {number}" for number in range(3)).batch
    kinds = zip(
        batch.tokens.words, classify_nuisance_words(batch, AdaptationParameters()), strict=True
    )
    assert {word: NUISANCE_KINDS[kind] for word, kind in kinds if kind != NOT_NUISANCE} == {
        "barcelona": "place",
        "october": "date",
        "disgusting": "mood",
        "@someair": "brand",
    }


@pytest.mark.filterwarnings("error")
def test_no_rows_give_empty_matrix_without_warning(make_reference):
    batch = make_reference(["where is my parcel"]).batch
    assert adapt_embeddings(batch, np.array([], int)).shape == (0, 80)
