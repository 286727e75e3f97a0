"""The errors that users see. Each states the cause, its location and the next step."""

from typing import Any


class LfstudioError(Exception):
    """A failure that the user can fix. The CLI prints it without a traceback.

    `message` holds for every interface. `hint` is the next step on the command line; the studio
    replaces it with its own for the same `code`, filled from `fields`.
    """

    code = "error"

    def __init__(self, message: str, *, code: str = "", hint: str = "", **fields: Any) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or type(self).code
        self.hint = hint
        self.fields = fields

    def __str__(self) -> str:
        return f"{self.message} {self.hint}" if self.hint else self.message


class InputError(LfstudioError):
    """An invalid file, name or option."""

    code = "invalid_input"


class ProjectError(LfstudioError):
    """A project that is missing, locked, corrupt or not ready for the command."""

    code = "invalid_project"


class ConflictError(ProjectError):
    """A file changed on disk after it was read, so writing it would lose an edit."""

    code = "write_conflict"


class LFError(LfstudioError):
    """A labeling function or LF module that fails to load or run."""

    code = "invalid_lf"


class ServiceError(LfstudioError):
    """Label Studio, the model hub or a Dask cluster is unreachable or rejects a request."""

    code = "service_failure"
