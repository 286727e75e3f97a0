"""The text of generated modules, and that no operation loses a user's edits."""

import ast
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lfstudio.core.errors import InputError, LFError, ProjectError
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.lfs.editing import choose_lf_name, delete_lf, erase_texts, write_lf
from lfstudio.lfs.generation import apply_manifest, find_touched_intents, write_generated_lfs
from lfstudio.lfs.loading import load_lfs
from lfstudio.lfs.manifest import Check, Manifest, iter_checks, read_manifest
from lfstudio.lfs.specs import KeywordSpec, NeighboursSpec, RegexSpec, SimilarSpec

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
EDGE_CASE_NAMES = [
    *[
        "class",
        "2fa",
        "intents",
        "lfs",
        "a/b",
        "a b",
        "A-B",
        "Rückgabe",
        "Ruckgabe",
        "退款",
        "استرداد",
    ],
    *[
        "../up",
        "con",
        "__init__",
        "😀",
        "None",
        "ﬁle",
        "file!",
        "other!",
        "name",
        "x" * 200,
        "退" * 90,
    ],
    *['say "hi"', '"""', "back\\", "two\nlines", "bidi\u202e\x00", "keyword", "O", "I"],
]
EDGE_CASE_TEXTS = [
    *[
        'say "hi"',
        "it's",
        "'\"",
        '"""',
        "back\\",
        "a\nb\r\tc",
        "\u202ebidi\u200b\x00\x1b",
        "\ud83d",
    ],
    *[
        "{x} %s",
        "a long sentence " * 12,
        "退款" * 70,
        "x" * 130,
        "y " * 43,
        'a "b" \\ ' * 30,
        "😀 " * 40,
    ],
]


def make_specs(intent, version=0):
    return {
        "words": KeywordSpec(intent, (f"word{intent}", f"take{version}")),
        "meaning": NeighboursSpec(intent, (f"a message about {intent}", f"in take {version}"), 0.7),
    }


def change_taxonomy(files, change):
    manifest = read_manifest(files)
    return apply_manifest(files, replace(manifest, taxonomy=change(manifest.taxonomy)))


def rename_intent(files, intent, name):
    return change_taxonomy(
        files, lambda taxonomy: taxonomy.update_intent(replace(taxonomy[intent], name=name))
    )


def edit_file(files, path, old, new):
    assert old.encode() in files[path]
    return {**files, path: files[path].replace(old.encode(), new.encode(), 1)}


def load_specs(files):
    return load_lfs(files, Path("nowhere")).specs


def assert_ruff_clean(files, directory):
    package = directory / "labeling_functions" / "bank"
    package.mkdir(parents=True)
    for path, content in files.items():
        (package / path).write_bytes(content)
    for config in (["--isolated"], ["--config", PYPROJECT]):
        for command in (["check"], ["format", "--diff"]):
            arguments = [sys.executable, "-m", "ruff", *command, "--no-cache", *config, "."]
            process = subprocess.run(arguments, cwd=directory, capture_output=True, text=True)
            assert process.returncode == 0, process.stdout + process.stderr


@pytest.fixture
def files():
    files = apply_manifest(
        {}, Manifest(Taxonomy().add_intent("Card arrival", "it's late").add_intent("refund"))
    )
    return write_generated_lfs(files, {1: make_specs(1), 2: make_specs(2)})


def test_generated_module_text(files):
    assert files["card_arrival.py"].decode() == (
        '"""Card arrival: it\'s late."""\n\n'
        "from lfstudio import keyword, neighbours\n\n"
        "from .intents import Intent\n\n"
        'words = keyword(Intent.CARD_ARRIVAL, ["word1", "take0"])\n\n'
        "meaning = neighbours(\n"
        "    Intent.CARD_ARRIVAL,\n"
        '    ["a message about 1", "in take 0"],\n'
        "    threshold=0.7,\n"
        ")\n"
    )


def test_edge_case_names_and_texts_round_trip_and_pass_ruff(tmp_path):
    taxonomy = Taxonomy()
    specs_by_intent = {}
    for name, text in zip(EDGE_CASE_NAMES, EDGE_CASE_TEXTS * 3, strict=False):
        taxonomy = taxonomy.add_intent(name, text.encode(errors="replace").decode())
        intent = taxonomy.intents[-1].id
        specs_by_intent[intent] = {
            "words": KeywordSpec(intent, (text, "b"), {"b": (text, "c")}, (text,)),
            "pattern": RegexSpec(intent, rf"\b(?:{text}\.|b)"),
            "phrasing": SimilarSpec(intent, (text,), 0.9),
        }
    files = write_generated_lfs(apply_manifest({}, Manifest(taxonomy)), specs_by_intent)
    assert list(load_specs(files).values()) == [
        spec
        for _, intent in sorted((m, i) for i, m in read_manifest(files).modules.items() if i)
        for spec in specs_by_intent[intent].values()
    ]
    assert read_manifest(files).taxonomy == taxonomy
    assert len(files) > len(EDGE_CASE_NAMES)
    assert all(path.isascii() and "/" not in path for path in files)
    assert_ruff_clean(files, tmp_path)


@given(st.text(min_size=1, max_size=120).filter(str.strip), st.text(max_size=200))
def test_any_text_round_trips_as_name_and_phrase(text, description):
    taxonomy = Taxonomy().add_intent(f"a{text}", description)
    spec = SimilarSpec(1, (text,), unless=(text,))
    files = write_generated_lfs(apply_manifest({}, Manifest(taxonomy)), {1: {"phrasing": spec}})
    assert list(load_specs(files).values()) == [spec]
    assert read_manifest(files).taxonomy == taxonomy


def test_generation_is_idempotent(files):
    regenerated = write_generated_lfs(files, {1: make_specs(1), 2: make_specs(2)})
    assert regenerated == files


@pytest.mark.parametrize(
    "edit", [("word1", "mine"), ('"word1"', "'word1'"), ('1", ', '1",  # ok\n')]
)
def test_edited_lf_is_preserved_and_others_are_regenerated(files, edit):
    files = edit_file(files, "card_arrival.py", *edit)
    files = edit_file(files, "card_arrival.py", "meaning =", "# A note.\nmeaning =")
    after = write_generated_lfs(files, {1: make_specs(1, version=1)})
    assert after["card_arrival.py"] == files["card_arrival.py"].replace(b"take 0", b"take 1")
    assert after["refund.py"] == files["refund.py"]


def test_crlf_checkout_is_untouched_and_keeps_line_endings(files):
    windows = {path: content.replace(b"\n", b"\r\n") for path, content in files.items()}
    after = write_generated_lfs(windows, {1: make_specs(1, version=1)})
    expected = write_generated_lfs(files, {1: make_specs(1, version=1)})
    assert after["card_arrival.py"] == expected["card_arrival.py"].replace(b"\n", b"\r\n")


def test_deleted_lfs_and_modules_stay_deleted(files):
    files = dict(delete_lf(files, "card_arrival.words"))
    del files["refund.py"]
    files = write_generated_lfs(files, {1: {"meaning": make_specs(1)["meaning"]}, 2: {}})
    files = rename_intent(files, 2, "money back")
    files = write_generated_lfs(
        files, {1: make_specs(1), 2: {**make_specs(2), "new": RegexSpec(2, "a")}}
    )
    assert list(load_specs(files)) == ["card_arrival.meaning"]


def test_lf_that_is_no_longer_mined_is_removed_and_can_return(files, tmp_path):
    fewer = write_generated_lfs(files, {1: {"words": make_specs(1)["words"]}, 2: {}})
    assert list(load_specs(fewer)) == ["card_arrival.words"]
    assert_ruff_clean(fewer, tmp_path)
    assert write_generated_lfs(fewer, {1: make_specs(1), 2: make_specs(2)}) == files


def test_rename_moves_module_and_keeps_alias_only_while_used(files):
    clean = rename_intent(files, 1, "Late card")
    assert "card_arrival.py" not in clean
    assert b"CARD_ARRIVAL" not in b"".join(clean.values())
    assert clean["late_card.py"].startswith(b'"""Late card: it\'s late."""')
    assert rename_intent(clean, 1, "Card arrival") == files

    used = rename_intent(edit_file(files, "card_arrival.py", "word1", "mine"), 1, "Late card")
    used = change_taxonomy(used, lambda taxonomy: taxonomy.add_intent("card arrival"))
    assert b"CARD_ARRIVAL = LATE_CARD" in used["intents.py"]
    assert load_specs(used)["late_card.words"].intent == 1
    assert b"= LATE_CARD" not in delete_lf(used, "late_card.words")["intents.py"]


def test_imported_module_keeps_its_name_and_lfs(files):
    files = {**files, "mine.py": b"from . import (\n    refund,\n)\nrefund.words\n"}
    assert "refund.words" in load_specs(rename_intent(files, 2, "money back"))
    assert "refund.words" in load_specs(write_generated_lfs(files, {2: {}}))
    assert (
        load_specs(change_taxonomy(files, lambda taxonomy: taxonomy.retire_intent(2, 1)))[
            "refund.words"
        ].intent
        == 1
    )


def test_merge_moves_untouched_lfs_until_next_compile(files, tmp_path):
    merged = change_taxonomy(files, lambda taxonomy: taxonomy.retire_intent(2, 1))
    assert "refund.py" not in merged
    assert load_specs(merged)["card_arrival.words_of_refund"] == replace(
        make_specs(2)["words"], intent=1
    )
    assert_ruff_clean(merged, tmp_path)
    assert (
        write_generated_lfs(merged, {1: make_specs(1)})["card_arrival.py"]
        == files["card_arrival.py"]
    )


@pytest.mark.parametrize("into", [1, -1])
def test_merge_or_drop_preserves_user_code(files, into, tmp_path):
    files = edit_file(files, "refund.py", "word2", "mine")
    files = edit_file(files, "card_arrival.py", "word1", "also mine")
    after = change_taxonomy(
        files, lambda taxonomy: taxonomy.retire_intent(2, into).retire_intent(1)
    )
    assert b'words = keyword(Intent.REFUND, ["mine", "take0"])' in after["refund.py"]
    assert b"also mine" in after["card_arrival.py"]
    assert load_specs(after) == {}
    assert_ruff_clean(after, tmp_path)


def test_new_intent_does_not_overwrite_user_module(files):
    files = change_taxonomy(
        {**files, "fees.py": b"# mine\n"}, lambda taxonomy: taxonomy.add_intent("fees")
    )
    files = write_generated_lfs(files, {3: make_specs(3)})
    assert files["fees.py"] == b"# mine\n"
    assert "fees_2.words" in load_specs(files)


def test_write_lf_changes_one_statement_and_keeps_comments(files):
    old = '["word1", "take0"])'
    new = '[\n    # Often seen.\n    "word1",  # sure\n    "take0",  # unsure\n])  # after'
    files = edit_file(files, "card_arrival.py", old, new)
    after = write_lf(files, "card_arrival.words", KeywordSpec(1, ("new", "word1")))
    head, _, rest = files["card_arrival.py"].decode().partition("words = ")
    assert after["card_arrival.py"].decode() == (
        f"{head}# unsure\n"
        "words = keyword(\n    Intent.CARD_ARRIVAL,\n    [\n"
        '        "new",\n        # Often seen.\n        "word1",  # sure\n'
        f"    ],\n)  # after{rest.partition('# after')[2]}"
    )
    assert after.keys() == files.keys()
    assert [path for path in files if after[path] != files[path]] == ["card_arrival.py"]


def test_write_lf_appends_to_user_module(files, tmp_path):
    code = b'import re\n\n\ndef digits(text):\n    return re.findall("[0-9]", text)\n'
    files = write_lf({**files, "mine.py": code}, "mine.one", RegexSpec(2, "a"))
    spec = KeywordSpec(0, ("hello",))
    files = write_lf(files, choose_lf_name(files, spec), spec)
    assert {"mine.one", "other.my_words"} < load_specs(files).keys()
    assert_ruff_clean(files, tmp_path)


@pytest.mark.parametrize(
    "name", ["../x.y", "words", "intents.x", "__init__.x", "refund.class", "refund.keyword", "no.x"]
)
def test_write_lf_rejects_invalid_name(files, name):
    with pytest.raises((InputError, LFError)):
        write_lf(files, name, KeywordSpec(2, ("a",)))


def test_user_lines_in_intents_file_are_preserved_or_rejected(files):
    commented = edit_file(files, "intents.py", "ARRIVAL = 1", "ARRIVAL = 1  # ours")
    commented = edit_file(commented, "intents.py", "\n\nclass", "\nABSTAIN = -1\n\n\nclass")
    after = change_taxonomy(commented, lambda taxonomy: taxonomy.add_intent("fees"))
    assert after["intents.py"] == commented["intents.py"] + b"    FEES = 3\n"
    with pytest.raises(LFError, match=r"intents.py, line \d+: .* would lose this line"):
        write_generated_lfs(
            edit_file(files, "intents.py", "REFUND = 2", "REFUND = 2\n    MINE = 3"), {}
        )


def test_duplicate_id_from_two_branches_raises(files, tmp_path):
    def merge_manifests(*options):
        command = ["git", "merge-file", "-p", *options, "ours", "base", "theirs"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).stdout

    (tmp_path / "base").write_bytes(files["manifest.toml"])
    for side, name in [("ours", "fees"), ("theirs", "limits")]:
        added = change_taxonomy(files, lambda taxonomy, name=name: taxonomy.add_intent(name))
        (tmp_path / side).write_bytes(added["manifest.toml"])
    with pytest.raises(ProjectError, match="unresolved git conflict"):
        read_manifest({"manifest.toml": merge_manifests()})
    with pytest.raises(ProjectError, match="id 3 both to 'fees' and to 'limits'"):
        read_manifest({"manifest.toml": merge_manifests("--union")})


def test_any_edit_or_reference_touches_an_intent(files):
    assert find_touched_intents(files) == set()
    for after in [
        edit_file(files, "refund.py", "word2", "mine"),
        edit_file(files, "refund.py", "words =", "# Good.\nwords ="),
        edit_file(files, "refund.py", "refund.", "Money back."),
        delete_lf(files, "refund.words"),
        {path: content for path, content in files.items() if path != "refund.py"},
        {**files, "mine.py": b"def f():\n    return Intent.REFUND"},
        {**files, "mine.py": b"from .refund import words"},
        {**files, "checks.toml": b'refund.must = ["a"]'},
    ]:
        assert find_touched_intents(after) == {2}


def test_checks_follow_a_rename_a_merge_and_a_drop(files):
    files = {
        **files,
        "checks.toml": b'["card arrival"]\nmust = ["a"]\n[refund]\nmust_not = ["b"]\n',
    }
    files = rename_intent(files, 1, "late card")
    for into in (1, -1):
        after = change_taxonomy(files, lambda taxonomy, into=into: taxonomy.retire_intent(2, into))
        checks = list(iter_checks(after, read_manifest(after)))
        assert checks == [Check(1, "a", must=True), Check(into, "b", must=False)]


def test_erased_texts_leave_generated_lfs_and_are_reported_elsewhere(files):
    files = edit_file(files, "refund.py", "0.7", "0.8")
    files = {**files, "mine.py": b'\nTEXT = ("a message "\n"about 1")\n'}
    after, locations = erase_texts(files, ["@bank A message  about 1", "a message about 2"])
    assert load_specs(after)["card_arrival.meaning"].anchors == ("in take 0",)
    assert load_specs(after)["refund.meaning"] == NeighboursSpec(2, ("in take 0",), 0.8)
    assert locations == ["mine.py, line 2"]
    regenerated = load_specs(write_generated_lfs(after, {1: make_specs(1), 2: make_specs(2)}))
    assert regenerated["card_arrival.meaning"] == make_specs(1)["meaning"]
    assert regenerated["refund.meaning"] == load_specs(after)["refund.meaning"]
    assert "refund.meaning" not in load_specs(erase_texts(after, ["in take 0"])[0])


OPERATIONS = ["edit", "note", "add", "delete", "compile", "rename", "merge", "drop", "new"]
actions = st.tuples(
    st.sampled_from(OPERATIONS), st.integers(0, 20), st.sampled_from(EDGE_CASE_NAMES[:12])
)


@given(st.lists(actions, max_size=14))
def test_no_sequence_of_operations_loses_user_code(steps):
    files = apply_manifest({}, Manifest(Taxonomy().add_intent("a").add_intent("b").add_intent("c")))
    files = write_generated_lfs(files, {intent: make_specs(intent) for intent in (1, 2, 3)})
    markers = {}
    for step, (operation, index, name) in enumerate(steps):
        marker = f"mark{step}x"
        taxonomy = read_manifest(files).taxonomy
        specs = load_specs(files)
        intent = taxonomy.intents[index % len(taxonomy.intents)].id
        generated = [lf for lf, spec in specs.items() if "mark" not in repr(spec)]
        lf = generated[index % len(generated)] if generated else None
        if operation == "add" or (operation == "edit" and lf):
            spec = KeywordSpec(specs[lf].intent if operation == "edit" else intent, (marker,))
            files = write_lf(
                files, lf if operation == "edit" else choose_lf_name(files, spec), spec
            )
            markers[marker] = spec.intent
        elif operation == "note" and lf:
            module, variable = lf.split(".")
            files = edit_file(
                files, f"{module}.py", f"\n{variable} =", f"\n# {marker}\n{variable} ="
            )
            markers[marker] = -1
        elif operation == "delete" and lf:
            files = delete_lf(files, lf)
        elif operation == "compile":
            files = write_generated_lfs(
                files, {live.id: make_specs(live.id, step) for live in taxonomy.intents}
            )
        elif operation in ("rename", "new") and not taxonomy.find_intent(name):
            added = change_taxonomy(files, lambda taxonomy, name=name: taxonomy.add_intent(name))
            files = added if operation == "new" else rename_intent(files, intent, name)
        elif operation in ("merge", "drop") and intent != taxonomy.intents[0].id:
            into = taxonomy.intents[0].id if operation == "merge" else -1
            files = change_taxonomy(
                files, lambda taxonomy, i=intent, into=into: taxonomy.retire_intent(i, into)
            )

    code = b"".join(content for path, content in files.items() if path.endswith(".py")).decode()
    assert ast.parse(code)
    assert [code.count(marker) for marker in markers] == [1] * len(markers)
    taxonomy = read_manifest(files).taxonomy
    actual = {s.phrases[0]: s.intent for s in load_specs(files).values() if "mark" in repr(s)}
    assert actual == {
        m: taxonomy.resolve_id(i) for m, i in markers.items() if taxonomy.resolve_id(i)
    }
