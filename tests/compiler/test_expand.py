import shutil

import pandas as pd
import pytest

from lfstudio import Project
from lfstudio.commands.compiler import load_last_expansion
from lfstudio.commands.corpus import sample_reference
from lfstudio.commands.labeling import load_project_lfs
from lfstudio.core.errors import InputError, ProjectError
from lfstudio.lfs.editing import write_lf
from lfstudio.lfs.specs import KeywordSpec

USER_LF = "track_order.my_words"
MISSPELLED_TEXTS = [
    "where is my parcle, it has not arrived",
    "my parcle is late and tracking has stopped",
    "is my pracel on its way",
    "how do I cancel the parcet, I do not want the order",
]


@pytest.fixture(scope="module")
def expanded_workspace(labeled_workspace, tmp_path_factory):
    directory = tmp_path_factory.mktemp("variants")
    shutil.copytree(labeled_workspace, directory, dirs_exist_ok=True)
    project = Project("shop", directory)
    project.import_messages(pd.DataFrame({"text": MISSPELLED_TEXTS}))
    with project.open() as state, state.transaction() as transaction:
        sample_reference(state)
        spec = KeywordSpec(state.taxonomy.get_intent("track_order").id, ("parcel",))
        transaction.set_files(write_lf(state.files, USER_LF, spec))
    project.expand("parcel")
    return directory


@pytest.fixture
def shop(expanded_workspace, tmp_path):
    shutil.copytree(expanded_workspace, tmp_path, dirs_exist_ok=True)
    return Project("shop", tmp_path)


def load_user_spec(project):
    with project.open() as state:
        return load_project_lfs(state).specs[USER_LF]


def list_user_variants(project):
    return {row.variant: row for row in project.expand("parcel").variants if row.lf == USER_LF}


def test_each_variant_has_its_added_messages_and_a_status(shop):
    variants = list_user_variants(shop)
    assert (variants["parcle"].added_count, variants["parcle"].status) == (2, "fits")
    assert set(variants["parcle"].samples) == set(MISSPELLED_TEXTS[:2])
    assert variants["parcet"].status == "doubtful"
    assert "encoder" in variants["package"].methods


def test_every_method_proposes_a_variant(shop):
    methods = {method for variant in shop.expand().variants for method in variant.methods}
    assert methods == {"inflection", "spelling", "encoder", "word2vec", "fasttext"}


def test_retraining_gives_the_same_variants(shop):
    expected = shop.expand("parcel")
    (cache_path,) = shop.paths.cache.rglob("word-vectors.npz")
    cache_path.unlink()
    assert shop.expand("parcel") == expected


def test_only_precise_variants_are_accepted(shop):
    decisions = shop.accept_fitting_variants("parcel", quick=True)
    accepted = set(load_user_spec(shop).variants["parcel"])
    assert {"parcle", "pracel"} <= accepted
    assert "parcet" not in accepted
    assert {row.variant for row in decisions.accepted if row.lf == USER_LF} == accepted
    assert list_user_variants(shop)["parcle"].status == "taken"


def test_decisions_persist_through_compile(shop, cli):
    cli("expand", "shop", "Parcels", "--accept", "parcet", "--refuse", "Parcle")
    shop.compile()
    shop.accept_fitting_variants(quick=True)
    assert "parcet" in load_user_spec(shop).variants["parcel"]
    assert "parcle" not in load_user_spec(shop).variants["parcel"]
    assert "parcle" not in list_user_variants(shop)
    assert '"parcle"' in (shop.paths.modules / "manifest.toml").read_text()


def test_a_later_decision_replaces_an_earlier_one(shop):
    shop.decide_variants("parcel", accept=["box"])
    shop.decide_variants("parcel", refuse=["box"])
    assert not load_user_spec(shop).variants
    shop.decide_variants("parcel", accept=["box"])
    assert load_user_spec(shop).variants == {"parcel": ("box",)}
    with shop.open() as state:
        assert not any(state.manifest.rejected.values())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["two words"], "takes one word"),
        (["--accept", "box"], "Give the keyword too"),
        (["zebra", "--accept", "box"], "No keyword LF has the word"),
        (["parcel", "--accept", "box", "--refuse", "box"], "both accepted and refused"),
    ],
)
def test_invalid_arguments_are_reported(shop, cli, arguments, expected):
    assert expected in cli("expand", "shop", *arguments, exit_code=1).stderr


def test_a_word_can_be_expanded_without_intents(tmp_path, cli):
    project = Project("new", tmp_path)
    project.import_messages(pd.DataFrame({"text": ["refund me", "refunds?", "a refnud please"]}))
    variants = cli.run_json("expand", "new", "refund")["variants"]
    assert [(row["variant"], row["status"], row["adds"]) for row in variants] == [
        ("refnud", "unjudged", 1),
        ("refunds", "inflection", 1),
    ]
    with pytest.raises(ProjectError, match="Give a word"):
        project.expand()


def test_the_cached_expansion_accumulates_words(shop):
    shop.expand("refund", quick=True)
    with shop.open() as state:
        assert {"parcel", "refund"} <= {row.word for row in load_last_expansion(state).variants}


def test_tensorboard_reads_the_projector_files(shop, tmp_path):
    plugin = pytest.importorskip("tensorboard.plugins.projector.projector_plugin")
    from google.protobuf import text_format

    directory = tmp_path / "vectors"
    shop.expand("parcel", projector=directory)
    text = (directory / "projector_config.pbtxt").read_text()
    entries = text_format.Parse(text, plugin.ProjectorConfig()).embeddings
    assert [entry.tensor_name for entry in entries] == ["word2vec", "fasttext"]
    for entry in entries:
        words = pd.read_csv(directory / entry.metadata_path, sep="\t", na_filter=False).word
        vectors = plugin._read_tensor_tsv_file(str(directory / entry.tensor_path))
        assert vectors.shape == (len(words), 64)
        assert "parcel" in set(words)


def test_rejected_suggestions_are_not_repeated(shop):
    editor, spec = shop.rules, load_user_spec(shop)
    first = editor.suggest(spec.intent, spec)
    phrase, variant = first.phrases[0].text, first.variants[0].variant
    editor.reject_suggestion(spec.intent, phrase)
    editor.reject_suggestion(spec.intent, variant)
    second = editor.suggest(spec.intent, spec)
    assert second.phrases
    assert phrase not in [row.text for row in second.phrases]
    assert variant not in [row.variant for row in second.variants]
    with pytest.raises(InputError, match="No intent has the id"):
        editor.suggest(999)
