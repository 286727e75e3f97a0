from dataclasses import replace

import pytest

from lfstudio.commands import importing
from lfstudio.commands.corpus import load_partitions
from lfstudio.commands.labeling import fit_labeler
from lfstudio.core.errors import InputError
from lfstudio.core.hashing import hash_text
from lfstudio.labeling import propagation_model
from lfstudio.lfs.loading import load_lfs


def find_anchor_message(project, gold):
    """Return a message whose text is quoted in a generated module."""
    with project.open() as state:
        specs = load_lfs(state.files, state.paths.modules).specs.values()
    anchors = {text for spec in specs for text in getattr(spec, "anchors", ())}
    needs_no_escaping = gold.text.str.fullmatch(r"[\w ,.?]{30,70}")
    return gold[gold.text.isin(anchors) & needs_no_escaping].iloc[0]


def list_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    assert paths
    return paths


def test_a_forgotten_message_is_in_no_file(project, gold):
    message = find_anchor_message(project, gold)
    project.examples(gold[gold.id == message.id])
    project.label(model="majority")
    assert project.paths.report.exists()
    summary = project.forget(message.id)

    assert summary.changed_files
    copies = "\n".join(summary.remaining_copies)
    assert "git history" in copies
    assert "exports" in copies
    assert "trained models" not in copies
    assert not project.paths.report.exists()
    key = hash_text(message.text)
    patterns = [message.text.encode(), key.to_bytes(8, "little"), key.to_bytes(8, "big")]
    for path in list_files(project.paths.workspace):
        assert not any(pattern in path.read_bytes() for pattern in patterns), path
    with project.open() as state:
        digests = state.store.connection.execute("select digest from blobs").fetchall()
        assert digests
        for (digest,) in digests:
            content = state.store.versions.read_blob(digest)
            assert message.text.encode() not in content
            assert str(key).encode() not in content
    for version in (1, 2, None):
        assert list(project.labels(version=version).id) == list(gold.id[gold.id != message.id])


def test_a_trained_model_is_listed_as_a_remaining_copy(empty_project, gold):
    empty_project.import_messages(gold[["id", "text"]][:3])
    empty_project.examples(gold[gold.label != "other"][:5])
    empty_project.train("tfidf")
    copies = empty_project.forget(gold.id[0]).remaining_copies
    assert any(f"trained models in {empty_project.paths.models}" in copy for copy in copies)


def test_reimporting_skips_a_forgotten_message(project, gold):
    project.forget(gold.id[3])
    summary = project.run(gold[["id", "text"]])
    assert (summary.imported.added, summary.imported.skipped["forgotten messages"]) == (0, 1)
    assert summary.labels.message_count == len(gold) - 1


def test_an_unknown_id_erases_nothing(project, gold):
    with pytest.raises(InputError, match="'nobody'"):
        project.forget(gold.id[0], "nobody")
    assert len(project.labels()) == len(gold)


@pytest.fixture
def sampled_project(empty_project, gold, monkeypatch):
    """Three partitions, most of whose messages are outside the reference set."""
    monkeypatch.setattr(importing, "PARTITION_SIZE", 100)
    # As in a large corpus, the neighbour count doesn't depend on the reference set's size.
    monkeypatch.setattr(propagation_model, "MAX_NEIGHBOURS", 5)
    empty_project.import_messages(gold[["id", "text"]][:300])
    empty_project.paths.settings.write_text("reference_size = 120\n")
    empty_project.run(examples=gold[gold.label != "other"][300:].groupby("label").head(2)[:8])
    return empty_project


@pytest.mark.parametrize("is_in_reference", [True, False])
def test_other_partitions_keep_caches_that_lack_the_message(sampled_project, gold, is_in_reference):
    messages = sorted(gold[:300].itertuples(), key=lambda row: hash_text(row.text))
    message = messages[0 if is_in_reference else -1]
    sampled_project.forget(message.id)
    paths = list_files(sampled_project.paths.cache)
    key_bytes = hash_text(message.text).to_bytes(8, "little")
    assert [path for path in paths if key_bytes in path.read_bytes()] == []
    names = [path.name for path in paths]
    assert names.count("tokens.npz") == 2
    assert names.count("reference-neighbours.npz") == (0 if is_in_reference else 2)


def test_cached_neighbours_are_updated_when_the_reference_set_changes(sampled_project, gold):
    sampled_project.paths.settings.write_text("reference_size = 117\n")
    sampled_project.run(examples=gold[gold.label.isin(sampled_project.labels().intent)][:280:10])
    with sampled_project.open() as state:
        find_neighbours = fit_labeler(state).model.propagation.find_neighbours
        partitions = load_partitions(state)
        assert len(partitions) == 3
        for partition in partitions:
            cached = find_neighbours(partition.create_batch())
            expected = find_neighbours(replace(partition.create_batch(), is_persistent=False))
            assert cached.index.tolist() == expected.index.tolist()
            assert cached.similarity.tolist() == expected.similarity.tolist()
