"""lfstudio: customer messages in, Snorkel labeling functions and probabilistic labels out.

The public names are imported on first access, so that importing the package is fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lfstudio.classifiers.trained_model import load_model as load_model
    from lfstudio.core.errors import LfstudioError as LfstudioError
    from lfstudio.labeling.matrix_model import LabelModel as LabelModel
    from lfstudio.lfs.kinds import keyword as keyword
    from lfstudio.lfs.kinds import neighbours as neighbours
    from lfstudio.lfs.kinds import regex as regex
    from lfstudio.lfs.kinds import similar as similar
    from lfstudio.lfs.loading import collect_lfs as collect_lfs
    from lfstudio.lfs.python_lfs import batch_labeling_function as batch_labeling_function
    from lfstudio.project import Project as Project

__version__ = "0.2.0"

_MODULES_BY_NAME = {
    "LabelModel": "labeling.matrix_model",
    "LfstudioError": "core.errors",
    "Project": "project",
    "batch_labeling_function": "lfs.python_lfs",
    "collect_lfs": "lfs.loading",
    "load_model": "classifiers.trained_model",
    **dict.fromkeys(["keyword", "neighbours", "regex", "similar"], "lfs.kinds"),
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> object:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'lfstudio' has no attribute {name!r}")
    return getattr(import_module(f"lfstudio.{_MODULES_BY_NAME[name]}"), name)
