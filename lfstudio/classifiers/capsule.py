"""`capsule`: a Transformer layer and two capsule layers on the encoder's token embeddings."""

import math
from collections.abc import Sequence
from itertools import batched

import numpy as np

from lfstudio.classifiers import base
from lfstudio.classifiers.base import ClassifierFit, ClassifierOutput, ClassifierParameters
from lfstudio.core import arrays
from lfstudio.core.arrays import FloatArray, IntArray, NamedArrays
from lfstudio.core.errors import InputError
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import from_dict, to_dict
from lfstudio.embedding.batch import Batch

try:
    import torch
    from torch import Tensor, nn
except ImportError as error:
    raise InputError(
        "The capsule model needs torch, which is an extra: pip install torch", code="torch_missing"
    ) from error

# The architecture is part of the stored format, as are the names of the network's attributes.
_MAX_TOKEN_COUNT = 48
_HEAD_COUNT = 12
_HIDDEN_SIZE = 192
_CAPSULE_COUNT = 32
_CAPSULE_SIZE = 15
_ROUTING_ITERATIONS = 4
_VOTE_SCALE = 1.2  # longer votes route more sharply, which a small training set can't control
_NORM_EPSILON = 1e-9  # initial capsules are far shorter than LayerNorm's default epsilon

_INPUT_DROPOUT = 0.2
_DROPOUT = 0.1
_BATCH_SIZE = 32
_SAMPLE_BUDGET = 25_000  # the epoch count is this over the row count, clipped to `epoch_range`
_CALIBRATION_EPOCH_FRACTION = 0.3  # for the second network, whose held-out logits calibrate
_WARMUP_FRACTION = 0.1
_EMBEDDING_BATCH_SIZE = 500
_BATCHES_PER_BUCKET = 8  # these are sorted by length together, which saves padding
_DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class CapsuleNetwork(nn.Module):
    """Maps token embeddings, whose training mean is `centre`, to logits."""

    def __init__(self, embedding_size: int, class_count: int) -> None:
        super().__init__()
        output_size = _CAPSULE_COUNT * _CAPSULE_SIZE
        self.centre = nn.Buffer(torch.zeros(embedding_size))
        self.token_norm = nn.Sequential(nn.LayerNorm(embedding_size), nn.Dropout(_INPUT_DROPOUT))
        self.narrow = nn.Linear(embedding_size, _HIDDEN_SIZE)
        dimensions = _HIDDEN_SIZE, _HEAD_COUNT, 2 * _HIDDEN_SIZE  # model, heads, feed-forward
        self.encoder = nn.TransformerEncoderLayer(
            *dimensions, _DROPOUT, "gelu", batch_first=True, norm_first=True
        )
        self.token_votes = nn.Linear(_HIDDEN_SIZE, output_size)
        poses = torch.randn(_CAPSULE_COUNT, _CAPSULE_COUNT, _CAPSULE_SIZE, _CAPSULE_SIZE)
        self.capsule_votes = nn.Parameter(poses / _CAPSULE_SIZE**0.5)
        normalization = nn.LayerNorm(output_size, eps=_NORM_EPSILON)
        self.capsule_norm = nn.Sequential(normalization, nn.Dropout(_DROPOUT))
        self.classify = nn.Linear(output_size, class_count)

        # Initially the pretrained embeddings pass through undistorted, so few examples suffice.
        for layer in (self.narrow, self.token_votes):
            nn.init.orthogonal_(layer.weight)
        for layer in (self.encoder.self_attn.out_proj, self.encoder.linear2, self.classify):
            nn.init.zeros_(layer.weight)

    def forward(self, tokens: Tensor, is_padding: Tensor) -> Tensor:
        projected = self.narrow(self.token_norm(tokens - self.centre))
        encoded = self.encoder(projected, src_key_padding_mask=is_padding)
        mask = (~is_padding).to(tokens.dtype)[..., None]
        votes = self.token_votes(encoded) * mask / mask.sum(dim=1, keepdim=True).sqrt()
        capsules = route_votes(_VOTE_SCALE * votes.unflatten(-1, (-1, _CAPSULE_SIZE)))
        votes = torch.einsum("bic,ijcd->bijd", _VOTE_SCALE * capsules, self.capsule_votes)
        return self.classify(self.capsule_norm(route_votes(votes).flatten(1)))


def route_votes(votes: Tensor) -> Tensor:
    """Dynamic routing, from votes u (texts, inputs, capsules, size) to v (texts, capsules, size).

    It iterates v_j = squash(Σ_i softmax_j(b_ij) u_ij) and b_ij += u_ij · v_j.
    """
    detached = votes.detach()
    agreement = torch.zeros_like(detached[..., :1])
    for _ in range(_ROUTING_ITERATIONS - 1):
        capsules = _squash_votes(detached, agreement)
        agreement = agreement + (detached * capsules[:, None]).sum(dim=-1, keepdim=True)
    return _squash_votes(votes, agreement)


def _squash_votes(votes: Tensor, agreement: Tensor) -> Tensor:
    total = (agreement.softmax(dim=2) * votes).sum(dim=1)
    norm = torch.linalg.vector_norm(total, dim=-1, keepdim=True)
    return total * norm / (1 + norm**2)


class CapsuleClassifier:
    def __init__(self, stored: NamedArrays, parameters: ClassifierParameters) -> None:
        self._exemplars = from_dict(base.ExemplarIndex, stored)
        with torch.device("meta"):
            network = CapsuleNetwork(*stored["shape"].tolist())
        weights = arrays.extract_group(stored, "network")
        state = {name: torch.from_numpy(array) for name, array in weights.items()}
        network.load_state_dict(state, assign=True)
        self._network = _prepare_inference(network)

    @staticmethod
    def fit(data: base.TrainingSet, seed: int, parameters: ClassifierParameters) -> ClassifierFit:
        tokens, vectors = _embed_tokens(data.batch)
        train, held_out = next(data.split_folds())
        network = _train_network(data, tokens, train, _CALIBRATION_EPOCH_FRACTION, seed, parameters)
        logits = _compute_logits(_prepare_inference(network), [tokens[row] for row in held_out])
        exemplars = base.ExemplarIndex.sample(vectors[train], data.columns[train])
        network = _train_network(data, tokens, np.arange(len(data)), 1, seed, parameters)
        weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
        stored = {
            "shape": np.array([vectors.shape[1], data.targets.shape[1]]),
            **to_dict(base.ExemplarIndex.sample(vectors, data.columns)),
            **arrays.flatten_groups(network=weights),
        }
        return ClassifierFit(stored, held_out, exemplars.create_output(logits, vectors[held_out]))

    def score_batch(self, batch: Batch) -> ClassifierOutput:
        tokens, vectors = _embed_tokens(batch)
        return self._exemplars.create_output(_compute_logits(self._network, tokens), vectors)


def _embed_tokens(batch: Batch) -> tuple[list[FloatArray], FloatArray]:
    """Return each text's first token embeddings, and the normalized mean of all of them."""
    tokens: list[FloatArray] = []
    means = []
    with track_progress("Embedding tokens", len(batch)) as advance:
        for texts in batched(batch.texts, _EMBEDDING_BATCH_SIZE, strict=False):
            for embeddings in batch.context.embedder.embed_tokens(texts):
                tokens.append(embeddings[:_MAX_TOKEN_COUNT].astype(np.float16))
                means.append(embeddings.mean(axis=0))
            advance(len(texts))
    return tokens, arrays.normalize_vectors(np.array(means))


def _train_network(
    data: base.TrainingSet,
    tokens: list[FloatArray],
    rows: IntArray,
    epoch_fraction: float,
    seed: int,
    parameters: ClassifierParameters,
) -> CapsuleNetwork:
    """Minimize the weighted cross-entropy by AdamW, with linear warmup and decay."""
    rng = np.random.default_rng(seed)
    full_epoch_count = np.clip(_SAMPLE_BUDGET / len(rows), *parameters.epoch_range)
    epochs = range(math.ceil(epoch_fraction * full_epoch_count))
    lengths = np.array(list(map(len, tokens)))
    batches = [batch for _ in epochs for batch in _shuffle_batches(rows, lengths, rng)]
    mean = np.mean([tokens[row].mean(axis=0, dtype=np.float32) for row in rows], axis=0)
    targets = torch.from_numpy(data.targets).to(_DEVICE)
    sample_weights = data.compute_sample_weights(parameters)
    weights = torch.from_numpy(sample_weights / sample_weights.mean()).to(_DEVICE)
    criterion = nn.CrossEntropyLoss(reduction="none", label_smoothing=parameters.label_smoothing)
    # torch's dropout takes no generator, so the global one is forked and restored.
    with (
        torch.random.fork_rng(range(torch.cuda.device_count())),
        track_progress("Training the network", len(batches)) as advance,
    ):
        torch.manual_seed(seed)
        network = CapsuleNetwork(tokens[0].shape[1], targets.shape[1]).to(_DEVICE)
        network.get_buffer("centre").copy_(torch.from_numpy(mean))
        weight_decay = parameters.weight_decay
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=weight_decay, fused=True)
        for step, batch in enumerate(batches, start=1):
            fraction = step / (len(batches) + 1)
            schedule = min(fraction / _WARMUP_FRACTION, (1 - fraction) / (1 - _WARMUP_FRACTION))
            optimizer.param_groups[0]["lr"] = parameters.learning_rate * schedule
            inputs, is_padding = _pad_tokens([tokens[row] for row in batch], torch.float32)
            is_dropped = torch.rand(is_padding.shape, device=_DEVICE) < parameters.token_dropout
            is_padding[:, 1:] |= is_dropped[:, 1:]
            losses = criterion(network(inputs, is_padding), targets[batch])
            optimizer.zero_grad()
            (losses @ weights[batch] / _BATCH_SIZE).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            advance(1)
    return network


def _shuffle_batches(rows: IntArray, lengths: IntArray, rng: np.random.Generator) -> list[IntArray]:
    """Return one epoch's batches in random order, bucketed by text length."""
    shuffled = rng.permutation(rows)
    buckets = np.arange(len(rows)) // (_BATCH_SIZE * _BATCHES_PER_BUCKET)
    ordered = shuffled[np.lexsort((lengths[shuffled], buckets))]
    batches = np.array_split(ordered, math.ceil(len(rows) / _BATCH_SIZE))
    return [batches[index] for index in rng.permutation(len(batches))]


def _pad_tokens(tokens: Sequence[FloatArray], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    lengths = torch.tensor(list(map(len, tokens)), device=_DEVICE)
    padded = nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, tokens)), batch_first=True)
    is_padding = torch.arange(padded.shape[1], device=_DEVICE) >= lengths[:, None]
    return padded.to(_DEVICE, dtype), is_padding


def _prepare_inference(network: CapsuleNetwork) -> CapsuleNetwork:
    """In float64, batch-dependent summation errors vanish when logits are rounded to float32."""
    return network.to(_DEVICE, torch.float64).eval()


def _compute_logits(network: CapsuleNetwork, tokens: Sequence[FloatArray]) -> FloatArray:
    logits = np.empty((len(tokens), network.classify.out_features), np.float32)
    order = np.argsort(list(map(len, tokens)), kind="stable")
    with torch.inference_mode():
        for rows in batched(order.tolist(), _BATCH_SIZE, strict=False):
            inputs = _pad_tokens([tokens[row] for row in rows], torch.float64)
            logits[list(rows)] = network(*inputs).cpu().numpy()
    return logits
