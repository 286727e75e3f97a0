"""`project.rules`: a save changes one LF, and an undo reverts only that save."""

from dataclasses import replace

import pytest

from lfstudio.core.errors import ConflictError, InputError, LFError
from lfstudio.lfs.manifest import read_directory
from lfstudio.lfs.specs import KeywordSpec, RegexSpec

KEYWORD_LF = "refund_status.words"
REFUND_SOURCE = """\
from lfstudio import keyword, neighbours

from .intents import Intent

# Agreed with the finance team.
words = keyword(Intent.REFUND_STATUS, ['money back'])
meaning = neighbours(Intent.REFUND_STATUS, ["Is my refund on its way?"], threshold=0.7)
"""


@pytest.fixture
def refund_module(project):
    path = project.paths.modules / "refund_status.py"
    path.write_text(REFUND_SOURCE)
    return path


def find_lf(project, name):
    return next((row for row in project.rules.list().rules if row.name == name), None)


def add_phrase(project, name, phrase):
    lf = find_lf(project, name)
    spec = replace(lf.spec, phrases=(*lf.spec.phrases, phrase))
    return project.rules.save(spec, name, revision=lf.revision)


def undo_edit(project, saved):
    return project.rules.undo(saved.name, saved.diff.after.version)


def test_save_changes_one_statement_and_undo_restores_files_and_labels(project, refund_module):
    files, labels = read_directory(project.paths.modules), project.labels()

    saved = add_phrase(project, KEYWORD_LF, "order")

    expected = files[refund_module.name].replace(b"['money back']", b'["money back", "order"]')
    assert read_directory(project.paths.modules) == {**files, refund_module.name: expected}
    changed_count = (project.labels().intent.fillna("") != labels.intent.fillna("")).sum()
    assert saved.diff.changed_count == changed_count > 0
    assert project.history()[-1].note == f"edited {KEYWORD_LF}"

    undo_edit(project, saved)

    assert read_directory(project.paths.modules) == files
    assert project.labels().equals(labels)


def test_diff_of_a_save_excludes_earlier_unlabeled_edits(project, refund_module):
    (project.paths.modules / "track_order.py").unlink()
    saved = add_phrase(project, KEYWORD_LF, "voucher")
    assert [file.path for file in saved.diff.files] == [refund_module.name]


def test_undo_preserves_later_edits(project, refund_module):
    before = refund_module.read_text()
    saved = add_phrase(project, KEYWORD_LF, "voucher")
    refund_module.write_text(refund_module.read_text().replace("0.7", "0.6") + "# A later note.\n")
    project.intents.rename("track_order", "where is it")

    undo_edit(project, saved)

    assert refund_module.read_text() == before.replace("0.7", "0.6") + "# A later note.\n"
    assert "where is it" in [intent.name for intent in project.intents.list().intents]


def test_undo_rejects_an_lf_that_changed_again(project, refund_module):
    saved = add_phrase(project, KEYWORD_LF, "voucher")
    edited = refund_module.read_text().replace("voucher", "coupon")
    refund_module.write_text(edited)
    with pytest.raises(ConflictError, match="changed again"):
        undo_edit(project, saved)
    with pytest.raises(InputError, match="nothing to undo"):
        project.rules.undo("refund_status.meaning", saved.diff.after.version)
    assert refund_module.read_text() == edited


def test_undo_restores_generated_status(project):
    lf = next(row for row in project.rules.list().rules if row.kind == "keyword")
    assert lf.generated
    saved = add_phrase(project, lf.name, "voucher")
    assert not find_lf(project, lf.name).generated
    with (project.paths.modules / lf.file).open("a") as module:
        module.write("\n# A later note.\n")
    undo_edit(project, saved)
    assert find_lf(project, lf.name).generated


def test_addition_and_deletion_can_be_undone_out_of_order(project, refund_module):
    words = find_lf(project, KEYWORD_LF)
    added = project.rules.save(RegexSpec(words.intent, r"\breimburs"), revision=words.revision)
    deleted = project.rules.delete(KEYWORD_LF, revision=find_lf(project, KEYWORD_LF).revision)
    assert (added.name, find_lf(project, KEYWORD_LF)) == ("refund_status.my_pattern", None)

    undo_edit(project, added)
    undo_edit(project, deleted)

    assert find_lf(project, added.name) is None
    assert find_lf(project, KEYWORD_LF).spec == words.spec
    assert "regex" not in refund_module.read_text()


def test_lf_with_computed_arguments_is_read_only(project, refund_module):
    code = refund_module.read_text().replace("['money back']", "'money back,refund'.split(',')")
    refund_module.write_text(code)
    lf = find_lf(project, KEYWORD_LF)
    assert (lf.kind, lf.spec) == ("keyword", None)
    with pytest.raises(LFError, match="text editor"):
        project.rules.save(KeywordSpec(lf.intent, ("refund",)), KEYWORD_LF, revision=lf.revision)
    assert refund_module.read_text() == code


def test_lf_whose_pattern_times_out_can_be_deleted(project, refund_module):
    text = refund_module.read_text().replace("neighbours\n", "neighbours, regex\n")
    refund_module.write_text(text + 'slow = regex(Intent.REFUND_STATUS, r"^(.|.|\\w)*\\d{30}")\n')
    project.rules.delete("refund_status.slow", revision=find_lf(project, KEYWORD_LF).revision)
    assert project.get_status().is_labelled
