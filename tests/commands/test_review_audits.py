"""What audits measure, and what reviews change. The reviews are simulated from gold labels."""

from functools import partial

import pandas as pd
import pytest

from lfstudio.core.errors import ProjectError
from lfstudio.core.intervals import estimate_proportion
from tests.support.reviews import read_review_file, simulate_reviews


@pytest.fixture
def add_reviews(project, gold):
    return partial(simulate_reviews, project, gold)


def test_audits_score_predictions_and_are_held_out_until_released(project, add_reviews):
    before = project.labels().set_index("id")
    audits = add_reviews(200, audit=True)
    assert len(audits) == 200
    assert not audits.suggested.any()
    for names in audits.candidates.str.split("; "):
        assert (len(names), names) == (5, sorted(names))
    assert not (before.source[audits.index] == "example").any()
    project.run()
    after = project.labels().set_index("id")
    assert after.intent[audits.index].tolist() == audits.label.tolist()
    pd.testing.assert_frame_equal(after.drop(audits.index), before.drop(audits.index))

    predicted = before.intent[audits.index].dropna()
    correct_count = int((predicted == audits.label[predicted.index]).sum())
    expected = estimate_proportion(correct_count, len(predicted))
    status = project.review.status()
    assert expected.value < 1
    assert (status.audit_count, status.precision, status.stale_reasons) == (200, expected, [])
    assert status.calibration_review_count == 0
    assert sum(intent.precision.successes for intent in status.intents) == correct_count
    assert status.lfs

    assert project.review.release().audit_count == 200
    released = project.review.status()
    assert (released.audit_count, released.precision.value) == (0, None)
    assert released.calibration_review_count > 150
    assert f"--version {status.version}" in released.notes[0]
    assert project.review.status(status.version).precision == expected
    assert project.labels().set_index("id").intent[audits.index].tolist() == audits.label.tolist()


def test_selected_reviews_improve_other_labels_and_give_no_estimate(project, add_reviews, gold):
    before = project.labels()
    reviewed = add_reviews(80)
    project.run()
    after = project.labels()
    is_reviewed = after.id.isin(reviewed.index)
    assert after.source[is_reviewed].tolist() == ["review"] * 80
    accuracies = [(labels.intent == gold.label)[~is_reviewed].mean() for labels in (before, after)]
    assert accuracies[1] > accuracies[0] + 0.02
    status = project.review.status()
    assert (status.precision.value, status.calibration_review_count) == (None, 0)
    assert not set(add_reviews(40).text) & set(reviewed.text)


def test_an_audit_of_an_older_version_includes_later_reviews(project, add_reviews):
    reviewed = add_reviews(50)
    population_size = (project.labels(version=1).source != "example").sum()
    audits = add_reviews(2_000, audit=True, version=1)
    assert len(audits) == population_size - len(reviewed)
    assert project.review.status(1).audit_count == population_size
    assert project.review.status().audit_count == len(audits)
    with project.open() as state:
        tasks = state.store.reviews.get_tasks().values()
    assert {task.inclusion_probability for task in tasks} == {1}


def test_new_messages_and_a_split_make_the_estimate_stale(project, add_reviews, gold):
    add_reviews(100, audit=True)
    ids = [f"new{index}" for index in range(300)]
    project.import_messages(pd.DataFrame({"id": ids, "text": gold.text[:300] + " asap"}))
    assert "300 messages came after" in project.review.status().stale_reasons[0]
    with pytest.raises(ProjectError, match="300 messages came after"):
        project.labels(min_precision=0.5)

    exported = project.review.export(project.paths.workspace / "more.csv", 60, audit=True)
    project.review.import_file(read_review_file(exported.path).assign(label="other"))
    assert project.review.status().stale_reasons == []
    project.intents.split(gold.label.mode()[0], "first half", "second half")
    assert "A split made" in project.review.status().stale_reasons[0]


def test_min_precision_is_met_or_reports_the_missing_audits(project, add_reviews, gold):
    with pytest.raises(ProjectError, match=r"about 3\d\d more, if none finds an error") as raised:
        project.labels(min_precision=0.99)
    assert f"--audit --count {raised.value.fields['missing_count']}" in raised.value.hint
    add_reviews(300, audit=True)
    selected = project.labels(min_precision=0.9)
    assert len(selected) > len(gold) / 2
    assert selected.intent.notna().all()
    assert (selected.intent.to_numpy() == gold.set_index("id").label[selected.id]).mean() >= 0.9
    with pytest.raises(ProjectError, match="300 audits don't support"):
        project.labels(min_precision=0.995)


def test_run_lists_a_user_lf_that_reviews_contradict(project, add_reviews):
    (project.paths.modules / "mine.py").write_text(
        "from lfstudio import regex\n\nfrom .intents import Intent\n\n"
        'anything = regex(Intent.OTHER, "e")\n'
    )
    add_reviews(30, audit=True)
    assert project.run().contradicted == []
    reviewed = add_reviews(20)
    matches = reviewed[reviewed.text.str.contains("e", case=False)]
    [contradicted] = project.run().contradicted
    assert (contradicted.lf, contradicted.vote_count) == ("mine.anything", len(matches))
    assert contradicted.error_count == (matches.label != "other").sum()
