"""Label models of a bare label matrix: ours behind Snorkel's interface, and Snorkel's own."""

import random
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lfstudio.core.arrays import FloatArray, IntArray, softmax, split_row_blocks
from lfstudio.core.errors import InputError
from lfstudio.core.taxonomy import ABSTAIN
from lfstudio.labeling import LabelModelParameters, vote_weighting
from lfstudio.labeling.vote_weighting import PRIOR_PRECISION, SparseVotes, fit_vote_weights

type LabelMatrix = ArrayLike | sparse.spmatrix | sparse.sparray
type TiePolicy = Literal["abstain", "random"]

_TIE_TOLERANCE = 1e-5  # as in Snorkel
_SNORKEL_MIN_LFS = 3
# Snorkel trains on square matrices of side LFs x classes, and on a dense vote matrix that wide.
_SNORKEL_BYTES_PER_SQUARE_CELL = 32
_SNORKEL_BYTES_PER_VOTE_CELL = 16


class LabelModel:
    """Probabilistic labels from a matrix of messages by LFs.

    A dense matrix is Snorkel's: classes from 0, and -1 for an abstention. A sparse one holds the
    same plus 1, so that its implicit zeros are abstentions.

    >>> votes = [[0, 0, -1], [1, -1, 1], [-1, -1, -1]]
    >>> LabelModel(cardinality=2).fit(votes).predict(votes).tolist()
    [0, 1, -1]
    """

    def __init__(self, cardinality: int = 2) -> None:
        if cardinality < 2:
            raise InputError(f"A label model needs 2 classes or more, not {cardinality}.")
        self.cardinality = cardinality
        self._weights: vote_weighting.VoteWeights | None = None
        self._lf_count = 0
        self._log_prior: FloatArray = np.zeros(cardinality, np.float32)

    def fit(
        self,
        L_train: LabelMatrix,
        Y_dev: ArrayLike | None = None,
        class_balance: ArrayLike | None = None,
        *,
        known: ArrayLike | None = None,
        n_epochs: int | None = None,
        lr: float | None = None,
        log_freq: int | None = None,
        seed: int | None = None,
        progress_bar: bool = False,
    ) -> Self:
        """Estimate the LFs' weights. `known` is the true class of each row, or -1.

        As in Snorkel, `Y_dev` only gives the class balance. Snorkel's training settings are
        accepted so that its scripts run; this fit has no epochs and is deterministic.
        """
        matrix = self._validate_matrix(L_train)
        row_count, lf_count = matrix.shape
        labels = np.full(row_count, ABSTAIN) if known is None else self._validate_classes(known)
        if labels.shape != (row_count,):
            raise InputError(f"`known` needs one class, or -1, for each of {row_count} rows.")
        annotations = {int(row): (int(labels[row]),) for row in np.flatnonzero(labels != ABSTAIN)}
        self._log_prior = self._compute_log_prior(Y_dev, class_balance)
        votes = self._to_votes(matrix)
        self._weights = fit_vote_weights(votes, annotations, LabelModelParameters())
        self._lf_count = lf_count
        return self

    def predict_proba(self, L: LabelMatrix) -> FloatArray:
        """Return rows by classes. A row without votes is uniform, whatever the class balance."""
        matrix = self._validate_matrix(L)
        probabilities = np.empty((matrix.shape[0], self.cardinality), np.float32)
        for rows, block in self._predict_blocks(matrix):
            probabilities[rows] = block
        return probabilities

    @overload
    def predict(
        self, L: LabelMatrix, return_probs: Literal[False] = ..., tie_break_policy: TiePolicy = ...
    ) -> IntArray: ...

    @overload
    def predict(
        self, L: LabelMatrix, return_probs: Literal[True], tie_break_policy: TiePolicy = ...
    ) -> tuple[IntArray, FloatArray]: ...

    def predict(
        self, L: LabelMatrix, return_probs: bool = False, tie_break_policy: TiePolicy = "abstain"
    ) -> IntArray | tuple[IntArray, FloatArray]:
        """Return each row's class. A tie gives -1, or with "random" a seeded choice of the tied."""
        if tie_break_policy not in ("abstain", "random"):
            raise InputError(f"tie_break_policy is 'abstain' or 'random', not {tie_break_policy!r}")
        matrix = self._validate_matrix(L)
        classes = np.empty(matrix.shape[0], np.int64)
        generator = np.random.default_rng(0)
        for rows, block in self._predict_blocks(matrix):
            is_top = block > block.max(axis=1, keepdims=True) - _TIE_TOLERANCE
            if tie_break_policy == "random":
                classes[rows] = (is_top * (1 + generator.random(is_top.shape))).argmax(axis=1)
            else:
                classes[rows] = np.where(is_top.sum(axis=1) == 1, block.argmax(axis=1), ABSTAIN)
        return (classes, self.predict_proba(L)) if return_probs else classes

    def get_weights(self) -> FloatArray:
        """Return each LF's estimated precision, averaged over the classes that it votes for."""
        weights = self._require_weights()
        lfs = weights.signals // self.cardinality
        counts = np.bincount(lfs, minlength=self._lf_count)
        means = np.bincount(lfs, weights.precision, self._lf_count) / np.maximum(counts, 1)
        return np.where(counts > 0, means, PRIOR_PRECISION)

    def _require_weights(self) -> vote_weighting.VoteWeights:
        if self._weights is None:
            raise InputError("This LabelModel isn't fitted yet. Call `fit` first.")
        return self._weights

    def _predict_blocks(self, matrix: sparse.csr_matrix) -> Iterator[tuple[slice, FloatArray]]:
        weights = self._require_weights()
        row_count, lf_count = matrix.shape
        if lf_count != self._lf_count:
            raise InputError(f"The model was fitted on {self._lf_count} LFs, not {lf_count}.")
        for rows in split_row_blocks(row_count, self.cardinality):
            votes = self._to_votes(matrix[rows])
            logits = votes.sum_by_class(weights.get_log_odds(votes))
            # An LF's precision already reflects the class prior, so it applies only to conflicts.
            has_conflict = np.count_nonzero(logits, axis=1) > 1
            is_voted = logits[has_conflict] > 0
            logits[has_conflict] += is_voted * (self._log_prior - self._log_prior.min())
            yield rows, softmax(logits)

    def _to_votes(self, matrix: sparse.csr_matrix) -> SparseVotes:
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        columns = matrix.data.astype(np.int32) - 1
        return SparseVotes(matrix.shape[0], self.cardinality, rows, matrix.indices, columns)

    def _validate_matrix(self, matrix: Any) -> sparse.csr_matrix:
        if np.ndim(matrix) != 2:
            raise InputError("A label matrix has one row per message and one column per LF.")
        if not sparse.issparse(matrix):
            dense = np.asarray(matrix)
            indices = np.nonzero(dense != ABSTAIN)
            values = self._validate_classes(dense[indices]) + 1
            return sparse.csr_matrix((values, indices), dense.shape)
        matrix = sparse.csr_matrix(matrix)
        if (is_invalid := ~np.isin(matrix.data, np.arange(1, self.cardinality + 1))).any():
            raise InputError(
                f"The matrix stores {matrix.data[is_invalid][0]}, where 1 to {self.cardinality} is "
                "expected. A sparse matrix holds each class plus 1, as "
                "`scipy.sparse.csr_matrix(L + 1)` does."
            )
        return matrix

    def _validate_classes(self, values: ArrayLike) -> IntArray:
        array = np.asarray(values)
        if (is_invalid := ~np.isin(array, np.arange(ABSTAIN, self.cardinality))).any():
            raise InputError(
                f"{array[is_invalid].tolist()[0]!r} is not a class. With cardinality "
                f"{self.cardinality}, classes run from 0 to {self.cardinality - 1}; -1 abstains."
            )
        return array.astype(np.int32)

    def _compute_log_prior(self, Y_dev: ArrayLike | None, balance: ArrayLike | None) -> FloatArray:
        if balance is None:
            labels = self._validate_classes([] if Y_dev is None else Y_dev)
            balance = np.bincount(labels[labels != ABSTAIN], minlength=self.cardinality) + 1
        prior = np.asarray(balance, np.float32)
        if prior.shape != (self.cardinality,) or not (prior > 0).all():
            raise InputError(f"class_balance needs {self.cardinality} proportions, each above 0.")
        return np.log(prior)


def predict_snorkel_proba(votes: SparseVotes, log_likelihood: FloatArray) -> FloatArray:
    """Return Snorkel's probabilities, except for zeros in a row without votes."""
    entries = np.ones(len(votes.row), np.float32), (votes.row, votes.signals)
    incidence = sparse.csr_matrix(entries, shape=(votes.row_count, len(log_likelihood)))
    return softmax(incidence @ log_likelihood) * (incidence.getnnz(axis=1) > 0)[:, None]


def fit_snorkel_model(votes: SparseVotes, lf_count: int) -> FloatArray:
    """Return Snorkel's fitted LabelModel as signals by classes: log P(vote | class)."""
    _check_snorkel_requirements(votes, lf_count)
    import torch
    from snorkel.labeling import model as snorkel_model

    matrix = np.full((votes.row_count, lf_count), ABSTAIN)
    matrix[votes.row, votes.lf] = votes.column
    model = snorkel_model.LabelModel(cardinality=votes.cardinality, verbose=False)
    # Snorkel seeds the global random generators, which belong to the caller.
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            model.fit(matrix, seed=0, progress_bar=False)
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
    return np.log(model.mu.detach().numpy())


def _check_snorkel_requirements(votes: SparseVotes, lf_count: int) -> None:
    import psutil

    hint = "Leave out --model, or use --model majority."
    if lf_count < _SNORKEL_MIN_LFS or not len(votes.row):
        message = f"Snorkel's model needs {_SNORKEL_MIN_LFS} LFs and some votes."
        raise InputError(message, code="snorkel_too_few_lfs", hint=hint, lf_count=lf_count)
    side = lf_count * votes.cardinality
    required_bytes = side * side * _SNORKEL_BYTES_PER_SQUARE_CELL
    required_bytes += side * votes.row_count * _SNORKEL_BYTES_PER_VOTE_CELL
    if required_bytes > (free_bytes := psutil.virtual_memory().available) / 2:
        message = (
            f"Snorkel's model would need about {required_bytes / 1e9:,.1f} GB for {lf_count:,} LFs "
            f"and {votes.cardinality:,} classes, over half of the {free_bytes / 1e9:,.1f} GB free."
        )
        raise InputError(message, code="snorkel_out_of_memory", hint=hint, lf_count=lf_count)
    if find_spec("torch") is None:
        message = "Snorkel's model needs torch, which isn't installed."
        hint = "Install it with `pip install torch`, or leave out --model."
        raise InputError(message, code="snorkel_needs_torch", hint=hint)
