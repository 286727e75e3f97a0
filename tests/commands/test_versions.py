import random
import subprocess

import pandas as pd
import pytest

from lfstudio.commands.corpus import load_annotations
from lfstudio.core.errors import InputError
from lfstudio.lfs.manifest import read_directory

LF_MODULE = """\
from lfstudio import keyword

from .intents import Intent

# {comment}
mine = keyword(Intent.{member}, [ {phrase!r} ])
"""


def list_names(project):
    return sorted(intent.name for intent in project.intents.list().intents)


def write_lf(project, intent, phrase, module="mine"):
    with project.open() as state:
        member = state.manifest.members[state.taxonomy.get_intent(intent).id]
    source = LF_MODULE.format(comment=f"a comment: {phrase}", member=member, phrase=phrase)
    (project.paths.modules / f"{module}.py").write_text(source)


def import_review(project, id_, intent):
    project.review.import_file(pd.DataFrame({"id": [id_], "label": [intent]}))


def read_annotations(project):
    with project.open() as state:
        annotations = load_annotations(state)
        intent_names = state.taxonomy.names
        examples = {row.text: intent_names[row.intents[0]] for row in annotations.examples.values()}
        return examples, {
            row.message.id: intent_names[row.intents[0]] for row in annotations.reviews
        }


def test_only_a_change_records_a_version(project):
    assert not project.label().changed
    write_lf(project, list_names(project)[0], "parcel")
    assert project.label(note="parcels").version == 2
    assert [(row.version, row.note) for row in project.history()] == [(1, ""), (2, "parcels")]
    assert project.history()[1].changed_files == ["mine.py"]


def run_git(project, *arguments):
    author = ["-c", "user.name=test", "-c", "user.email=t@example.com"]
    command = ["git", "-C", project.paths.workspace, *author, *arguments]
    return subprocess.check_output(command, text=True).strip()


def test_version_records_the_git_commit(project):
    run_git(project, "init", "-q")
    run_git(project, "add", ".")
    run_git(project, "commit", "-qm", "Add the modules")
    project.label(model="majority")
    assert project.history()[-1].commit == run_git(project, "rev-parse", "HEAD")


def test_git_tracks_modules_and_settings_but_no_customer_data(project):
    private = [project.paths.models / "linear/model.json", project.paths.data / "login.json"]
    for path in private:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")
    assert project.paths.database.exists() and project.paths.report.exists()
    run_git(project, "init", "-q")
    run_git(project, "add", ".")
    assert set(run_git(project, "ls-files").splitlines()) == {
        "projects/.gitignore",
        "projects/shop/project.toml",
        "labeling_functions/.gitignore",
        *(f"labeling_functions/shop/{name}" for name in read_directory(project.paths.modules)),
    }


def test_diff_groups_messages_by_transition(project, gold):
    target = list_names(project)[0]
    import_review(project, gold.id[500], gold.label[500])
    before = project.labels()
    write_lf(project, target, "please")
    after = project.labels()
    diff = project.diff(2, 3, samples=10_000)

    is_changed = before.intent.fillna("") != after.intent.fillna("")
    assert diff.changed_count == is_changed.sum() > 0
    for transition in diff.transitions:
        rows = before.id.isin([message["id"] for message in transition.messages])
        assert set(before.intent[rows].fillna("")) == {transition.before or ""}
        assert set(after.intent[rows].fillna("")) == {transition.after or ""}
    assert [file.path for file in diff.files] == ["mine.py"]
    assert "+mine = keyword(" in diff.files[0].diff
    assert diff.after.coverage > diff.before.coverage
    assert diff.after.review_count == 1


def test_restore_first_saves_unlabeled_and_broken_edits(project):
    original, labels = read_directory(project.paths.modules), project.labels()
    (project.paths.modules / "draft.py").write_text("this is (not python")
    result = project.restore(1)
    assert read_directory(project.paths.modules) == original
    assert project.labels().equals(labels)
    assert project.run().compiled.changed_files == []

    project.restore(result.saved_version)
    assert (project.paths.modules / "draft.py").read_text() == "this is (not python"
    assert project.labels(version=1).equals(labels)


def test_restore_retains_reviews_and_reuses_no_id(project, gold):
    project.intents.add("gift wrap", "unused")
    import_review(project, gold.id[700], "gift wrap")
    highest = max(intent.id for intent in project.intents.list().intents)
    assert project.restore(1).retained_intents == ["gift wrap"]
    row = project.labels().iloc[700]
    assert (row.intent, row.source) == ("gift wrap", "review")
    assert "unused" not in list_names(project)
    assert project.intents.add("later")[0].id == highest + 1


def test_annotations_follow_merge_and_split(project, gold):
    first, second = gold.label[gold.label != "other"].value_counts().index[:2]
    reviewed = gold[gold.label == second].id.iloc[-1]
    import_review(project, reviewed, second)
    examples, _ = read_annotations(project)
    project.intents.merge(first, second, into="both")
    assert read_annotations(project)[1] == {reviewed: "both"}
    assert not {first, second} & set(project.labels().intent)

    project.intents.split("both", first, second)
    labels = project.labels()
    is_split = gold.label.isin([first, second])
    assert (labels.best_guess[is_split] == gold.label[is_split]).mean() > 0.6
    split_examples, reviews = read_annotations(project)
    assert split_examples.keys() == examples.keys()
    assert sum(split_examples[text] != examples[text] for text in examples) <= 2
    assert reviews[reviewed] in (first, second)


def test_missing_version_is_named(project):
    with pytest.raises(InputError, match=r"no version 9.*1 to 1"):
        project.restore(9)


@pytest.mark.parametrize("seed", range(3))
def test_random_command_order_loses_no_edit_or_annotation(project, gold, seed):
    rng = random.Random(seed)
    examples, reviews = read_annotations(project)
    edits, saved_edits = set(), set()

    def add_lf(step):
        write_lf(project, rng.choice(list_names(project)), f"phrase{step}", f"mine_{step}")
        edits.add(f"a comment: phrase{step}")

    def add_comment(step):
        with project.open() as state:
            module = state.manifest.modules[rng.choice(state.taxonomy.intents).id]
        with (project.paths.modules / f"{module}.py").open("a") as file:
            file.write(f"# comment {step}.\n")
        edits.add(f"# comment {step}.")

    def add_review(_):
        id_ = rng.choice(list(gold.id))
        import_review(project, id_, rng.choice(list_names(project)))
        reviews[id_] = None

    def restore_version(_):
        project.restore(rng.choice(project.history()).version)
        saved_edits.update(edits)
        edits.clear()

    actions = [
        add_lf,
        add_comment,
        add_review,
        restore_version,
        lambda _: project.compile(),
        lambda _: project.intents.merge(*rng.sample(list_names(project), 2)),
        lambda step: project.intents.rename(rng.choice(list_names(project)), f"name {step}"),
    ]
    for step, action in enumerate(rng.sample(actions * 2, k=2 * len(actions))):
        action(step)
        sources = b"".join(read_directory(project.paths.modules).values()).decode()
        assert {text for text in edits if text not in sources} == set()
        current = read_annotations(project)
        assert (current[0].keys(), current[1].keys()) == (examples.keys(), reviews.keys())

    project.label()
    with project.open() as state:
        versions = state.store.versions
        recorded = b"".join(
            b"".join(versions.read_files(version).values()) for version in versions.list_versions()
        )
    assert len(edits | saved_edits) == 4
    assert {text for text in edits | saved_edits if text.encode() not in recorded} == set()


def test_restore_reuses_stored_labels(project, monkeypatch):
    labels = project.labels()
    write_lf(project, list_names(project)[0], "parcel")
    project.label()
    assert not project.labels().equals(labels)
    monkeypatch.delattr("lfstudio.labeling.label_model.FittedLabelModel.predict_labels")
    project.restore(1)
    assert project.labels().equals(labels)
