"""`serve`: one trained model over HTTP."""

from typing import Annotated, Any, Self

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field, model_validator

from lfstudio import __version__
from lfstudio.classifiers import DEFAULT_SUGGESTION_COUNT, DEFAULT_THRESHOLD
from lfstudio.classifiers.trained_model import Model, Suggestion
from lfstudio.core.settings import MAX_MESSAGE_LENGTH
from lfstudio.web.server import RequestGuard

MAX_BODY = 10_000_000  # bytes
MAX_TEXTS = 1_000

_DESCRIPTION = f"""\
The intents of customer messages, from a classifier that lfstudio trained.

A request takes at most {MAX_BODY:,} bytes (else status 413), and {MAX_TEXTS:,} texts of
{MAX_MESSAGE_LENGTH:,} characters each (else 422). Only requests from this machine are accepted.
"""
# FastAPI's own page loads Swagger UI from the internet, and starts it from an inline script.
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>lfstudio prediction service</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/swagger/swagger-ui.css">
<div id="page"></div>
<script src="/swagger/swagger-ui-bundle.js"></script>
<script src="/docs.js"></script>
</html>
"""
_SCRIPT = 'SwaggerUIBundle({url: "/openapi.json", dom_id: "#page", tryItOutEnabled: true});'

Text = Annotated[str, Field(max_length=MAX_MESSAGE_LENGTH)]


class PredictBody(BaseModel):
    """Either one `text` or a list of `texts`. Below `threshold` the model abstains."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"examples": [{"texts": ["Where is my order?", "I want a refund"]}]},
    )

    text: Text | None = None
    texts: Annotated[list[Text], Field(max_length=MAX_TEXTS, fail_fast=True)] | None = None
    threshold: float = Field(DEFAULT_THRESHOLD, ge=0, le=1)

    @model_validator(mode="after")
    def _require_one_field(self) -> Self:
        if (self.text is None) == (self.texts is None):
            raise ValueError("give either `text` or `texts`")
        return self


class SuggestBody(BaseModel):
    """The start of a message. Its last word counts as unfinished unless a space follows."""

    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"text": "where is my ord", "count": 3}]}
    )

    text: Text
    count: int = Field(DEFAULT_SUGGESTION_COUNT, ge=1)


class SupportingExample(BaseModel):
    text: str
    intent: str
    similarity: float


class Prediction(BaseModel):
    text: str
    intent: str | None = Field(description="An intent, `other`, or null for an abstention.")
    confidence: float = Field(description="The probability of `best_guess`.")
    best_guess: str | None = Field(description="The likeliest intent apart from `other`.")
    intents: list[str] = Field(description="Every intent that the message holds.")
    probabilities: dict[str, float] = Field(description="The five likeliest classes.")
    source: str
    evidence: list[SupportingExample] = Field(
        [], description="From `tfidf`: the nearest labelled messages."
    )


class HealthStatus(BaseModel):
    status: str
    project: str
    model: str
    version: int = Field(description="The project's version that the model was trained from.")
    intents: list[str]


def create_app(model: Model) -> FastAPI:
    """Create the service, and warm `model` up so that no request waits for it to load."""
    model.predict("hello")
    model.suggest("hello")
    app = FastAPI(
        title=f"lfstudio: {model.metadata.project}",
        version=__version__,
        description=_DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        exception_handlers={RequestValidationError: _handle_validation_error},
    )
    app.add_middleware(RequestGuard, MAX_BODY)
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.add_route("/", lambda _: RedirectResponse("/docs"))
    app.add_route("/docs", lambda _: HTMLResponse(_PAGE))
    app.add_route("/docs.js", lambda _: Response(_SCRIPT, media_type="text/javascript"))

    @app.post(
        "/predict", response_model=Prediction | list[Prediction], response_model_exclude_unset=True
    )
    def predict_intents(body: PredictBody) -> Any:
        """One prediction for `text`, or a list of them for `texts`."""
        if body.text is not None:
            return model.predict(body.text, body.threshold)[0]
        return model.predict(body.texts or [], body.threshold)

    @app.post("/suggest")
    async def suggest_intents(body: SuggestBody) -> list[Suggestion]:
        """The most probable intents of a partial message, best first."""
        return model.suggest(body.text, body.count)

    @app.get("/health")
    async def get_health() -> HealthStatus:
        """The model that is served."""
        metadata = model.metadata
        return HealthStatus(
            status="ok",
            project=metadata.project,
            model=metadata.kind,
            version=metadata.version,
            intents=[intent.name for intent in metadata.intents],
        )

    return app


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's default response echoes the input, however large, and fails on invalid Unicode."""
    details = [{key: entry[key] for key in ("loc", "msg", "type")} for entry in error.errors()[:5]]
    return JSONResponse({"detail": details}, 422)
