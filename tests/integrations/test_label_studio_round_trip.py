"""`review push` and `review pull` against the real server."""

import os
import re
import subprocess
import threading

import pandas as pd
from playwright.sync_api import expect

from lfstudio import Project
from lfstudio.review.audits import TaskCounts
from tests.support.reviews import read_intent_names, read_reviews


def get_message_ids(tasks):
    return [task["data"]["message_id"] for task in tasks]


def get_option_id(task, index=0):
    return int(task["data"]["options"][index]["alias"].removeprefix("id:"))


def fetch_predictions(api, task):
    return api.request("GET", "predictions/", task=task["id"])


def fetch_model_version(api, url):
    return api.request("GET", api.get_project_path(url))["model_version"]


def open_labeling_page(browser, login, url):
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(120_000)
    context.route(re.compile(f"^(?!{re.escape(login.url)}/)|/heidi-tips"), lambda r: r.abort())
    page = context.new_page()
    page.goto(f"{login.url}/user/login/?next={url.removeprefix(login.url)}%3Flabeling=1")
    page.fill("#email", login.username)
    page.fill("#password", login.password)
    page.click("button[type=submit]")
    return page


def test_250_tasks_through_a_killed_push_a_browser_and_the_api(
    project, cli, proxy, api, login, browser
):
    project.intents.add(*(f"spare_intent_{number}" for number in range(135)), "cost $5 <b>x</b>")
    names = read_intent_names(project)
    assert len(names) == 151

    imported, killed = threading.Event(), threading.Event()

    def respond_after_kill(forward):
        response = forward()
        imported.set()
        killed.wait()
        return response

    project.review.push(40)
    proxy.faults = [("/import", respond_after_kill)]
    arguments = ("review", "push", "shop", "--count", 250)
    with subprocess.Popen(cli.build_command(*arguments), cwd=cli.directory) as process:
        was_imported = imported.wait(300)
        process.kill()
    killed.set()
    assert was_imported
    pushed = cli.run_json(*arguments)
    assert (pushed["sent"], pushed["refreshed"], pushed["open"]) == (0, 0, 250)
    tasks = api.list_tasks(pushed["url"])
    assert len(tasks) == len(set(get_message_ids(tasks))) == 250

    page = open_labeling_page(browser, login, pushed["url"].replace(proxy.url, login.url))

    def wait_for_task(task):
        expect(page.locator(".message")).to_have_text(task["data"]["text"], timeout=120_000)
        caption = task["data"]["options"][0]["value"]
        expect(page.locator(f"input[type=radio][name='{caption}']")).to_be_checked()

    def click_button(name):
        with page.expect_response(lambda r: r.request.method == "POST" and "/annotations" in r.url):
            page.get_by_role("button", name=name).first.click()

    wait_for_task(tasks[0])
    expect(page.get_by_text("cost $\u20605 <b>x</b>").first).to_be_visible()
    expect(page.get_by_placeholder("Not listed")).to_be_in_viewport()
    if directory := os.environ.get("LFSTUDIO_SCREENSHOTS"):
        page.screenshot(path=f"{directory}/review.png")
    click_button("Submit")
    wait_for_task(tasks[1])
    page.keyboard.press("2")
    click_button("Submit")
    wait_for_task(tasks[2])
    page.get_by_placeholder("Not listed").fill("Gift wrapping")
    click_button("Submit")
    wait_for_task(tasks[3])
    page.get_by_text(tasks[3]["data"]["more"]).click()
    page.get_by_placeholder("Find").last.fill("intent_77")
    page.get_by_text("spare_intent_77").last.click()
    click_button("Submit")
    wait_for_task(tasks[4])
    click_button("Skip")
    page.context.close()

    for task in tasks[10:20]:
        api.annotate_task(task, 0)
    api.annotate_task(tasks[20])
    pulled = cli.run_json("review", "pull", "shop")
    assert (pulled["new"], pulled["skipped"], pulled["new_intents"]) == (14, 2, ["Gift wrapping"])
    ids, reviews = get_message_ids(tasks), read_reviews(project)
    assert reviews[ids[0]][0] == names[get_option_id(tasks[0])]
    assert reviews[ids[1]][0] == names[get_option_id(tasks[1], 1)]
    assert reviews[ids[2]][-1] == "Gift wrapping"
    assert names[get_option_id(tasks[2])] not in reviews[ids[2]]
    assert reviews[ids[3]][-1] == "spare_intent_77"
    assert set(reviews) == {*ids[:4], *ids[10:20]}
    repeat = project.review.pull()
    assert (repeat.new_count, repeat.changed_count, repeat.skipped_count) == (0, 0, 0)
    assert repeat.new_intents == []
    assert project.review.status().tasks == TaskCounts(234, 14, 2, 0, 0)
    assert len(api.list_tasks(pushed["url"])) == 250


def test_a_task_shows_the_prediction_and_an_audit_does_not(project, api):
    url = project.review.push(4, audit=True).url
    assert project.review.push(5).sent_count == 5
    assert fetch_model_version(api, url) == "version 1"
    labels = project.labels().set_index("id")
    tasks = api.list_tasks(url)
    assert [task["data"]["kind"] for task in tasks] == ["audit"] * 4 + ["teaching"] * 5
    for task in tasks[4:]:
        data, row = task["data"], labels.loc[task["data"]["message_id"]]
        assert data["text"] == row.text
        options = [option["value"].rsplit(" (", 1)[0] for option in data["options"]]
        assert options[: len(row.probabilities)] == list(row.probabilities)
        assert sorted(options) == sorted(read_intent_names(project).values())
        [prediction] = fetch_predictions(api, task)
        assert prediction["result"][0]["value"]["choices"] == [data["options"][0]["alias"]]
    for task in tasks[:4]:
        assert not task["predictions"]
        assert {"%" in option["value"] for option in task["data"]["options"]} == {False}


def test_pull_tracks_changes_deletions_and_disputes(project, api, login):
    url = project.review.push(6).url
    tasks, names = api.list_tasks(url), read_intent_names(project)
    ids = get_message_ids(tasks)
    annotation_ids = [api.annotate_task(task, 1) for task in tasks[:5]]
    assert project.review.pull().new_count == 5

    api.request("PATCH", f"annotations/{annotation_ids[0]}/", {"result": api.build_result(2, 3)})
    api.request("DELETE", f"annotations/{annotation_ids[1]}/")
    api.request("DELETE", f"tasks/{tasks[2]['id']}/")
    api.annotate_task(tasks[3], 2)
    api.annotate_task(tasks[4], 4)
    api.request("DELETE", f"tasks/{tasks[5]['id']}/")
    project.intents.rename(names[3], "renamed")
    pulled = project.review.pull()
    assert (pulled.new_count, pulled.changed_count, pulled.removed_count) == (2, 1, 1)
    assert pulled.disputed_count == 2
    assert read_reviews(project) == {ids[0]: [names[2], "renamed"], ids[2]: [names[1]]}
    status = project.review.status()
    assert status.tasks == TaskCounts(open=1, reviewed=2, skipped=0, disputed=2, deleted=1)
    answers = next(dispute.answers for dispute in status.disputes if dispute.id == ids[3])
    assert [(answer.reviewer, answer.intents) for answer in answers] == [
        (login.username, [names[1]]),
        (login.username, [names[2]]),
    ]
    # Stored answers are matched by this text, so it must stay as the server's own JSON has it.
    remote = api.request("GET", api.get_project_path(url))
    assert answers[0].origin == (
        f"Label Studio project {remote['id']} of {remote['created_at']}, "
        f"task {tasks[3]['id']}, annotation {annotation_ids[3]}"
    )

    project.intents.merge(names[4], into=names[1])
    project.review.settle(ids[3], "other")
    assert project.review.pull().disputed_count == 0
    reviews = read_reviews(project)
    assert (reviews[ids[3]], reviews[ids[4]]) == (["other"], [names[1]])
    assert project.review.push(2).sent_count == 1
    assert ids[5] not in get_message_ids(api.list_tasks(url))


def test_a_newer_version_refreshes_open_tasks_in_place(project, api):
    url = project.review.push(4).url
    before = api.list_tasks(url)
    assert fetch_model_version(api, url) == "version 1"
    api.annotate_task(before[0], 1)
    project.intents.rename(read_intent_names(project)[1], "renamed")
    pushed = project.review.push(3)
    assert (pushed.sent_count, pushed.refreshed_count, pushed.version) == (0, 3, 2)
    after = api.list_tasks(url)
    assert [task["id"] for task in after] == [task["id"] for task in before]
    assert after[0]["data"] == before[0]["data"]
    assert any(option["value"].startswith("renamed") for option in after[1]["data"]["options"])
    assert fetch_model_version(api, url) == "version 2"
    versions = [[p["model_version"] for p in fetch_predictions(api, task)] for task in after[1:]]
    assert versions == [["version 2"]] * 3
    assert project.review.push(3).refreshed_count == 0


def test_a_deleted_project_is_recreated_and_its_reviews_remain(project, api):
    url = project.review.push(3).url
    tasks = api.list_tasks(url)
    api.annotate_task(tasks[0], 0)
    project.review.pull()
    api.request("DELETE", api.get_project_path(url))
    new_url = project.review.push(2).url
    assert get_message_ids(api.list_tasks(new_url)) == get_message_ids(tasks[1:])
    assert project.review.pull().removed_count == 0
    assert read_reviews(project) == {get_message_ids(tasks)[0]: ["other"]}


def test_forget_deletes_tasks_or_warns(project, api, monkeypatch, tmp_path):
    url = project.review.push(3).url
    first, second, third = get_message_ids(api.list_tasks(url))
    assert "may still hold" not in repr(project.forget(first))
    assert get_message_ids(api.list_tasks(url)) == [second, third]
    monkeypatch.setenv("LFSTUDIO_SERVER_DATA", str(tmp_path / "none"))
    assert f"may still hold the tasks whose message_id is {second}" in repr(project.forget(second))
    assert project.review.status().tasks.open == 1


def test_edge_case_texts_reach_the_server_unchanged(api, tmp_path):
    texts = ["", "🙂", "$text <b>hi</b> {{x}}", "طلبي لم يصل", "a\x00b", "long " * 20_000]
    texts += ["same again"] * 3
    project = Project("o", tmp_path)
    project.intents.add("the only one")
    project.import_messages(pd.DataFrame({"id": list("abcdefghi"), "text": texts}))
    url = project.review.push(50).url
    sent_texts = [task["data"]["text"] for task in api.list_tasks(url)]
    assert "" not in sent_texts
    assert sent_texts.count("same again") == 1
    assert project.review.push(50, audit=True).open_count == len(texts)
    tasks = api.list_tasks(url)
    assert sorted(task["data"]["text"] for task in tasks) == sorted(texts)
    assert not any(task["predictions"] for task in tasks)
    api.annotate_task(tasks[0], typed_name="x" * 300)
    api.annotate_task(tasks[1], 0, typed_name="The_only-one")
    pulled = project.review.pull()
    assert (pulled.new_count, pulled.new_intents, len(pulled.warnings)) == (1, [], 1)
    assert project.review.status().audit_count == 1
