"""Applying specs that no module defines."""

from collections.abc import Mapping

from lfstudio.core.labels import LFMetadata, Votes
from lfstudio.core.taxonomy import Taxonomy
from lfstudio.embedding.batch import Batch
from lfstudio.lfs.applying import apply_lfs
from lfstudio.lfs.loading import LFSet
from lfstudio.lfs.specs import Spec


def apply_specs(specs: Mapping[str, Spec], batch: Batch) -> Votes:
    lfs = tuple(LFMetadata(name, spec.kind, spec.intent) for name, spec in specs.items())
    return apply_lfs(LFSet(Taxonomy(), lfs, specs), batch)
