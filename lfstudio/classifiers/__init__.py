"""Downstream classifiers and as-you-type suggestions. This module loads no heavy library."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from lfstudio.core.errors import InputError

if TYPE_CHECKING:
    from lfstudio.classifiers.base import Classifier

CLASSIFIER_KINDS = ("linear", "tfidf", "capsule")
DEFAULT_CLASSIFIER = "linear"
DEFAULT_THRESHOLD = 0.25  # a model abstains unless a class has this probability
DEFAULT_SUGGESTION_COUNT = 3


def validate_kind(kind: str) -> str:
    if kind not in CLASSIFIER_KINDS:
        message = f"There is no classifier {kind!r}. Choose from: {', '.join(CLASSIFIER_KINDS)}."
        raise InputError(message, code="classifier_unknown", kind=kind)
    return kind


def import_classifier(kind: str) -> type[Classifier]:
    """Each kind has a module and a class of its name, such as `linear.LinearClassifier`."""
    return resolve_name(f"{__name__}.{validate_kind(kind)}:{kind.title()}Classifier")
