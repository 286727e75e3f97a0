"""The routes that edit intents and LFs. Each edit is labelled at once, as a version of its own.

A request carries an LF as data of one of the four declarative kinds, never as code.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Response
from pydantic import BaseModel, ConfigDict, Field

from lfstudio.core.errors import InputError, LfstudioError
from lfstudio.lfs.specs import KeywordSpec, Spec, make_spec
from lfstudio.web.studio.error_hints import describe_error
from lfstudio.web.studio.session import CurrentProject, StudioProject, make_response

MAX_TEXTS = 2_000  # in one list of an LF
MAX_SAMPLE_SIZE = 500

router = APIRouter()
BodyText = Annotated[str, Body(embed=True)]
BodyInteger = Annotated[int, Body(embed=True)]
BodyTexts = Annotated[list[str], Body(embed=True)]
IntentNames = Annotated[list[str], Body(embed=True, min_length=1)]
PartNames = Annotated[tuple[str, ...], Body()]
OptionalName = Annotated[str | None, Body()]
SpecTexts = Annotated[list[str], Field(max_length=MAX_TEXTS)]


class IntentRequest(BaseModel):
    name: str
    description: str = ""
    theme: str = ""
    urgent: bool = False


class IntentEditRequest(IntentRequest):
    new_name: str


class SpecFields(BaseModel):
    """The fields of all kinds. `make_spec` rejects those that `kind` doesn't take."""

    model_config = ConfigDict(extra="forbid")

    kind: str
    intent: int
    phrases: SpecTexts = []
    variants: dict[str, SpecTexts] = {}
    pattern: str = ""
    anchors: SpecTexts = []
    unlike: SpecTexts = []
    threshold: float = 1
    unless: SpecTexts = []

    def to_spec(self) -> Spec:
        return make_spec(**self.model_dump(exclude_unset=True))


class PreviewRequest(BaseModel):
    rule: SpecFields
    replacing: str | None = None
    sample_size: int = Field(20, ge=1, le=MAX_SAMPLE_SIZE, alias="shown")


def _start_edit(project: StudioProject, note: str, change: Callable[[], object]) -> Response:
    """Start the job of one change to the taxonomy."""

    def change_and_label() -> object:
        result = change()
        labels = project.label(note=note) if project.intents.list().intents else None
        return {"note": note, "intents": result, "labels": labels}

    return project.start_job("Updating the intents", change_and_label)


@router.post("/intents/add")
def add_intent(body: IntentRequest, project: CurrentProject) -> Response:
    def add_and_compile() -> object:
        added = project.intents.add(body.name, **body.model_dump(exclude={"name"}))
        if not added:
            raise InputError(f"There is an intent {body.name!r} already. Choose another name.")
        project.compile()
        return added

    return _start_edit(project, f"added {body.name}", add_and_compile)


@router.post("/intents/edit")
def edit_intent(body: IntentEditRequest, project: CurrentProject) -> Response:
    def rename_and_edit() -> object:
        renamed = project.intents.rename(body.name, body.new_name)
        return project.intents.edit(renamed.name, **body.model_dump(exclude={"name", "new_name"}))

    action = f"renamed {body.name} to" if body.new_name != body.name else "edited"
    return _start_edit(project, f"{action} {body.new_name}", rename_and_edit)


@router.post("/intents/merge")
def merge_intents(names: IntentNames, into: BodyText, project: CurrentProject) -> Response:
    change = partial(project.intents.merge, *names, into=into)
    return _start_edit(project, f"merged {', '.join(names)} into {into}", change)


@router.post("/intents/split")
def split_intent(
    name: BodyText, project: CurrentProject, names: PartNames = (), parts: BodyInteger = 2
) -> Response:
    change = partial(project.intents.split, name, *names, parts=parts)
    return _start_edit(project, f"split {name}", change)


@router.post("/intents/drop")
def drop_intents(names: IntentNames, project: CurrentProject) -> Response:
    change = partial(project.intents.drop, *names)
    return _start_edit(project, f"dropped {', '.join(names)}", change)


@router.post("/intents/adopt")
def adopt_intents(names: IntentNames, project: CurrentProject) -> Response:
    change = partial(project.intents.adopt, *names)
    return _start_edit(project, f"adopted {', '.join(names)}", change)


@router.post("/intents/from-messages")
def adopt_messages(name: BodyText, ids: BodyTexts, project: CurrentProject) -> Response:
    change = partial(project.intents.adopt_messages, name, ids)
    return _start_edit(project, f"made {name} from a selection", change)


@router.post("/rules/preview")
def preview_lf(body: PreviewRequest, project: CurrentProject) -> Response:
    """An incomplete LF that can't run is a normal response, not a failed request."""
    try:
        preview = project.rules.preview(body.rule.to_spec(), body.replacing, body.sample_size)
    except LfstudioError as error:
        return make_response({"preview": None, "problem": describe_error(error)})
    return make_response({"preview": preview, "problem": None})


@router.post("/rules/suggest")
def suggest_phrases(
    intent: BodyInteger, project: CurrentProject, editing: SpecFields | None = None
) -> Response:
    spec = editing.to_spec() if editing else None
    if spec is not None and not isinstance(spec, KeywordSpec):
        raise InputError("Only keyword rules get suggestions.")
    return make_response(project.rules.suggest(intent, spec))


@router.post("/rules/refuse")
def reject_suggestion(intent: BodyInteger, text: BodyText, project: CurrentProject) -> Response:
    command = project.rules.reject_suggestion
    return project.start_job("Rejecting the suggestion", command, intent, text)


@router.post("/rules/like")
def build_neighbours_spec(intent: BodyInteger, ids: BodyTexts, project: CurrentProject) -> Response:
    return make_response(project.rules.build_neighbours_spec(intent, ids))


@router.post("/rules/quotation")
def redact_text(text: BodyText, project: CurrentProject) -> Response:
    return make_response(project.rules.redact_text(text))


@router.post("/rules/save")
def save_lf(
    rule: SpecFields, revision: BodyText, project: CurrentProject, name: OptionalName = None
) -> Response:
    spec = rule.to_spec()
    return project.start_job("Saving the rule", project.rules.save, spec, name, revision=revision)


@router.post("/rules/delete")
def delete_lf(name: BodyText, revision: BodyText, project: CurrentProject) -> Response:
    return project.start_job("Deleting the rule", project.rules.delete, name, revision=revision)


@router.post("/rules/undo")
def undo_edit(name: BodyText, version: BodyInteger, project: CurrentProject) -> Response:
    return project.start_job("Undoing", project.rules.undo, name, version)
