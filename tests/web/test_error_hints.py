"""The studio's hints, by error code."""

import re
from pathlib import Path

import pytest

import lfstudio
from lfstudio.core.errors import InputError
from lfstudio.web.studio.error_hints import HINTS, add_error_context, describe_error


def test_every_hint_is_for_a_code_that_the_package_raises():
    sources = "".join(path.read_text("utf-8") for path in Path(lfstudio.__path__[0]).rglob("*.py"))
    # Table.make_column_error builds its codes from a role and a reason.
    column_codes = {code for code in HINTS if re.fullmatch(r"(text|id|label)_column_\w+", code)}
    assert set(HINTS) - column_codes - set(re.findall(r'code ?= ?"(\w+)"', sources)) == set()


def test_a_column_error_names_the_control_and_the_upload(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text,label\nhello,greeting\n")
    with (
        pytest.raises(InputError) as raised,
        add_error_context(path, text_control="Example column"),
    ):
        lfstudio.Project("shop", tmp_path).examples(path, text_column="--id-column")
    description = describe_error(raised.value)
    assert description.startswith("a.csv ")
    assert "'--id-column'" in description, "a user's text is not rewritten"
    assert description.endswith("Choose a column in “Example column”.")


def test_a_code_without_a_studio_hint_keeps_the_cli_hint():
    error = InputError("It failed.", code="unlisted", hint="Run `lfstudio check`.")
    assert describe_error(error) == "It failed. In a terminal: Run `lfstudio check`."
