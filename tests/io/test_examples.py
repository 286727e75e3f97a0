import json

import pandas as pd
import pytest

from lfstudio.core.errors import InputError
from lfstudio.io.readers import read_examples

RASA = """\
version: "3.1"
nlu:
- intent: yes
  examples: |
    - yes
    - -1 is fine
- intent: book
  examples:
  - text: |
      fly to [Paris](city) on [Monday]{"entity": "day"}
    metadata: {sentiment: neutral}
- intent: yes+book
  examples: |
    - yes, book [it][{"entity": "a"}, {"entity": "b"}]
- intent: c++
  examples: |
    - pointers
- synonym: city
  examples: |
    - town
responses:
  utter_hi:
  - text: Hello
"""


def test_rasa_yaml_is_read(tmp_path):
    (tmp_path / "nlu.yml").write_text(RASA)
    examples = read_examples(tmp_path / "nlu.yml")
    assert examples == [
        ("yes", ("yes",)),
        ("-1 is fine", ("yes",)),
        ("fly to Paris on Monday", ("book",)),
        ("yes, book it", ("yes", "book")),
        ("pointers", ("c++",)),
    ]
    assert examples.skipped == {"entries that are not intents": 1}


@pytest.mark.parametrize(
    "document",
    [
        [
            {"id": 1, "intent": "pay", "variations": {"0": "pay [it](now)", "1": "bill"}},
            {"id": 2, "intent": "hi", "variations": {"a": "hello"}},
        ],
        {
            "intents": [
                {"tag": "pay", "patterns": ["pay [it](now)", "bill"], "responses": ["Done"]},
                {"tag": "hi", "patterns": ["hello"]},
                {"tag": "fallback", "patterns": []},
            ]
        },
    ],
)
def test_json_grouped_by_intent_is_read(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    expected = [("pay [it](now)", ("pay",)), ("bill", ("pay",)), ("hello", ("hi",))]
    assert read_examples(tmp_path / "a.json") == expected


def test_labels_are_split_and_unified_in_any_row_order():
    frame = pd.DataFrame(
        {
            "text": ["a", "b", "c", "d", " ", "f"],
            "label": [" refund ", "Refund|pay", ["Refund", "REFUND"], None, "pay", 7.0],
        }
    )
    examples = read_examples(frame)
    expected = [("a", ("Refund",)), ("b", ("Refund", "pay")), ("c", ("Refund",)), ("f", ("7",))]
    assert examples == expected
    assert examples.skipped == {"rows without a label": 1, "rows without a text": 1}
    assert read_examples(frame[::-1]) == expected[::-1]


def test_missing_labels_are_reported():
    frame = pd.DataFrame({"text": ["a"], "topic": ["pay"], "notes": [""]})
    with pytest.raises(InputError, match="no column named 'label'"):
        read_examples(frame)
    with pytest.raises(InputError, match="no row with both"):
        read_examples(frame, label_column="notes")
    assert read_examples(frame, label_column="topic") == [("a", ("pay",))]


@pytest.mark.parametrize(
    ("cells", "label_column"),
    [
        ({"label": ["pay", "refund"]}, None),
        ({"topic": ["pay", "refund"]}, "topic"),
        ({"id": [1, 2], "intent": ["wants to pay a bill", "wants the money back"]}, None),
    ],
)
def test_label_column_is_never_selected_as_text(cells, label_column):
    with pytest.raises(InputError, match="No column is named 'text'"):
        read_examples(pd.DataFrame(cells), label_column=label_column)


def test_sentence_labels_do_not_make_the_text_column_ambiguous():
    frame = pd.DataFrame({"said": ["how do I pay this"], "intent": ["wants to pay a bill"]})
    assert read_examples(frame) == [("how do I pay this", ("wants to pay a bill",))]
