"""One module per feature: read the project, call the feature, commit the result.

A module is imported on first attribute access, because the libraries behind it take seconds.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lfstudio.commands import (  # noqa: F401
        analysis,
        apply,
        browsing,
        classifiers,
        compiler,
        discovery,
        exploration,
        exporting,
        forgetting,
        importing,
        intents,
        labeling,
        lfs,
        pipeline,
        report,
        review,
        state,
        versions,
    )


def __getattr__(name: str) -> ModuleType:
    if find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
