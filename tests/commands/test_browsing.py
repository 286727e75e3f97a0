"""The studio's read-only queries."""


def test_search_pages_list_each_match_once_with_uncovered_first(project, gold):
    (project.paths.modules / "track_order.py").unlink()
    messages = project.search_messages("parcel", limit=1000).messages
    pages = [project.search_messages("parcel", 7, offset) for offset in range(0, len(messages), 7)]
    assert [message for page in pages for message in page.messages] == messages
    expected = gold[gold.text.str.contains(r"\bparcels?\b", case=False)]
    assert sorted(message.id for message in messages) == sorted(expected.id)
    is_covered = [bool(message.votes) for message in messages]
    assert is_covered == sorted(is_covered)
    assert set(is_covered) == {False, True}
