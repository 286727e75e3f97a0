"""The manifest and modules that lfstudio 0.1.1 wrote are read, recognized and rewritten exactly."""

from pathlib import Path

from lfstudio.lfs.editing import WorkingCopy
from lfstudio.lfs.generation import apply_manifest, find_touched_intents, write_generated_lfs
from lfstudio.lfs.loading import load_lfs
from lfstudio.lfs.manifest import Manifest, read_manifest

MANIFEST = b"""\
# Written by lfstudio; commit it. It holds the intents, and a hash of each labeling function as it
# was generated, which is how `compile` knows what you have edited or deleted.

format = 1
language = "en"
next_id = 3

[encoder]
name = "sentence-transformers/all-MiniLM-L6-v2"
revision = ""

[retired]
2 = 1

[intents.other]
id = 0
name = "other"
description = "none of the intents"
member = "OTHER"

[intents.card_arrival]
id = 1
name = "Card arrival"
description = "it's late"
theme = "cards"
urgent = true
member = "CARD_ARRIVAL"
refused = [
    "pin",
]
generated.words = "1b0e5317235c"
generated.pattern = "0437b3984c61"
generated.phrasing = "e82d3337f11f"
generated.meaning = "b90197c9fe70"
"""
MODULE = rb'''"""Card arrival: it's late."""

from lfstudio import keyword, neighbours, regex, similar

from .intents import Intent

words = keyword(
    Intent.CARD_ARRIVAL,
    ["card delivery"],
    variants={"delivery": ["delivry"]},
    unless=["estimate"],
)

pattern = regex(Intent.CARD_ARRIVAL, r"\bcard\b.*\bnever\b")

phrasing = similar(Intent.CARD_ARRIVAL, ["where is my card"], threshold=0.85)

meaning = neighbours(
    Intent.CARD_ARRIVAL,
    ["still waiting for my card"],
    threshold=0.7,
    unlike=["my card was stolen"],
)
'''
FILES = {"manifest.toml": MANIFEST, "card_arrival.py": MODULE}


def test_generated_lfs_match_their_stored_fingerprints():
    assert WorkingCopy(FILES).list_untouched(1) == ["words", "pattern", "phrasing", "meaning"]
    assert find_touched_intents(FILES) == set()


def test_generating_the_same_specs_writes_the_same_bytes():
    specs = load_lfs(WorkingCopy(FILES).build_files(), Path("bank")).specs
    mined = {1: {name.partition(".")[2]: spec for name, spec in specs.items()}}
    stored = read_manifest(FILES)
    empty = apply_manifest({}, Manifest(stored.taxonomy, rejected=stored.rejected))
    files = write_generated_lfs(empty, mined)
    assert {path: files[path] for path in FILES} == FILES
