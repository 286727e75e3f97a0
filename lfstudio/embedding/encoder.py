"""A loaded sentence encoder on ONNX Runtime, from compiled weights or the model's own export."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer, Truncation

from lfstudio.core.arrays import FloatArray, IntArray, NamedArrays, normalize_vectors
from lfstudio.core.cache import get_user_cache
from lfstudio.core.errors import InputError, LfstudioError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.progress import ProgressCallback
from lfstudio.core.threads import map_in_threads
from lfstudio.embedding import model_files
from lfstudio.embedding.model_files import EncoderSpec, read_config
from lfstudio.text.privacy import strip_mentions_and_links

# Tokens per call. More amortize the call's overhead; fewer fit in a CPU core's cache.
_BATCH_TOKENS = {"cpu": 512, "cuda": 32_768}
# A text is truncated to this many characters per token before tokenizing: a generous upper bound.
_CHARACTERS_PER_TOKEN = 32
# For a model that states no length. Attention's time is quadratic in it.
_DEFAULT_MAX_TOKENS = 512
_WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
_CUDA_PROVIDER = "CUDAExecutionProvider"
# MPNet's relative position buckets: one per distance up to 8 tokens, then logarithmic up to 128.
_EXACT_BUCKETS = 8
_MAX_DISTANCE = 128

# Vectors are normalized afterwards, so a sum serves for both kinds of mean.
_POOLINGS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "mean": lambda tokens: tokens.sum(axis=1),
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=1),
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "lasttoken": lambda tokens: tokens[:, -1],
}


class Encoder:
    """A pinned model, with the pooling and maximum length of its sentence-transformers config."""

    def __init__(self, spec: EncoderSpec, device: str) -> None:
        directory = model_files.get_model_directory(spec)
        try:
            self._load_model(directory, spec.revision, device)
            self.dimension = self._encode_batch(np.zeros((1, 1), dtype=np.int64)).shape[1]
        except LfstudioError:
            raise
        except Exception as error:
            raise InputError(
                f"The encoder in {directory} can't be used ({type(error).__name__}: {error}). "
                "If its files are damaged, delete them and run again; or choose another encoder.",
                code="encoder_unusable",
                encoder=spec.name,
            ) from error

    def encode_texts(
        self, texts: Sequence[str], advance: ProgressCallback = lambda _: None
    ) -> FloatArray:
        """Return a unit row per text. On a CPU, a row is bit-identical in any batch."""
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        for rows, output in self._map_batches(self._encode_batch, texts):
            vectors[rows] = output
            advance(len(rows))
        return vectors

    def encode_tokens(self, texts: Sequence[str]) -> list[FloatArray]:
        """Return the last layer's token vectors for each text."""
        by_row: dict[int, FloatArray] = {}
        for rows, output in self._map_batches(self._runner, texts):
            by_row.update(zip(rows, output.reshape(len(rows), -1, self.dimension), strict=True))
        return [by_row[row] for row in range(len(texts))]

    def _load_model(self, directory: Path, revision: str, device: str) -> None:
        config = read_config(directory, "config.json")
        sentence_config = read_config(directory, "sentence_bert_config.json")
        self._pool_tokens = _POOLINGS[_read_pooling_mode(directory)]
        self._is_uncased = sentence_config.get("do_lower_case", False)
        self._max_tokens = sentence_config.get("max_seq_length") or min(
            config.get("max_position_embeddings", _DEFAULT_MAX_TOKENS), _DEFAULT_MAX_TOKENS
        )
        tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=self._max_tokens)
        self._tokenizer = tokenizer.compile()
        path = model_files.find_network_file(directory)
        assert path is not None
        self._runner: Callable[[IntArray], FloatArray]
        if path.name == model_files.WEIGHTS_FILE:
            self._runner = CompiledRunner(path, revision, config, device)
            self._batch_tokens = _BATCH_TOKENS[device]
        else:
            # One text per call, since an export may scale activations by the batch.
            session = _create_session(str(path), device, optimize=True)
            self._runner, self._batch_tokens = partial(_run_export, session), 1

    def _preprocess_text(self, text: str) -> str:
        """Mentions and links would give all tweets a common, meaningless component."""
        text = strip_mentions_and_links(text) or text.strip()
        text = text[: self._max_tokens * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
        return text.lower() if self._is_uncased else text

    def _map_batches(
        self, function: Callable[[IntArray], FloatArray], texts: Sequence[str]
    ) -> Iterator[tuple[list[int], FloatArray]]:
        """Yield each batch's rows and output. A batch has one token count, longest first."""
        encodings = self._tokenizer.encode_batch(list(map(self._preprocess_text, texts)))
        ids = [encoding.ids or [0] for encoding in encodings]
        rows_by_length = defaultdict(list)
        for row, tokens in enumerate(ids):
            rows_by_length[len(tokens)].append(row)
        batches = [
            list(batch)
            for length, rows in sorted(rows_by_length.items(), reverse=True)
            for batch in batched(rows, max(1, self._batch_tokens // length), strict=False)
        ]
        inputs = [np.array([ids[row] for row in rows], dtype=np.int64) for rows in batches]
        return zip(batches, map_in_threads(function, inputs), strict=True)

    def _encode_batch(self, ids: IntArray) -> FloatArray:
        output = self._runner(ids)
        pooled = self._pool_tokens(output) if output.ndim == 3 else output
        # Adding zero turns -0.0 into 0.0, as the cache does, so that hashes of vectors agree.
        return normalize_vectors(pooled) + np.float32(0)


def _read_pooling_mode(directory: Path) -> str:
    for module in read_config(directory, "modules.json"):
        if not module["type"].endswith(("Transformer", "Pooling", "Normalize")):
            raise ValueError(f"its {module['type']} stage isn't supported")
    config = read_config(directory, "1_Pooling/config.json")
    enabled_modes = [
        key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
        for key, value in config.items()
        if key.startswith("pooling_mode_") and value
    ]
    mode = str(config.get("pooling_mode") or "+".join(enabled_modes) or "mean")
    if mode not in _POOLINGS:
        raise ValueError(f"its pooling, {mode}, isn't supported")
    return mode


class CompiledRunner:
    """Runs published weights: quantized to 8 bits on a CPU, and unquantized on a GPU."""

    def __init__(self, path: Path, revision: str, config: Any, device: str) -> None:
        if config["hidden_act"] != "gelu":
            raise ValueError(f"its activation is {config['hidden_act']}, not gelu")
        if config.get("position_embedding_type", "absolute") != "absolute":
            raise ValueError(f"its positions are {config['position_embedding_type']}")
        self._file = safe_open(path, framework="numpy")
        names = self._file.keys()
        table = next((name for name in names if name.endswith(_WORD_EMBEDDINGS)), _WORD_EMBEDDINGS)
        # The embedding table is most of a model, and a corpus uses little of it. It stays on disk.
        self._word_embeddings = self._file.get_slice(table)

        def compile_weights() -> NamedArrays:
            from lfstudio.embedding.network import compile_network

            # A model with a task head has a prefix on every name.
            prefix = table.removesuffix(_WORD_EMBEDDINGS)
            weights = {
                name.removeprefix(prefix): np.asarray(self._file.get_tensor(name), np.float32)
                for name in names
                if name != table
            }
            return compile_network(weights, config, quantize=device == "cpu")

        # Compiling, with the import of onnx, takes longer than all the rest of loading.
        entry_name = f"network-{compute_digest(path.parent.name, revision, device)}"
        compiled = get_user_cache("embedding").get_or_compute(entry_name, (), compile_weights)
        self._positions, self._relative_bias = compiled["positions"], compiled.get("relative_bias")
        # The runtime's own fusions slow this graph down: its SkipLayerNormalization is scalar.
        graph = compiled["graph"].tobytes()
        self._session = _create_session(graph, device, optimize=device != "cpu")

    def __call__(self, ids: IntArray) -> FloatArray:
        length = ids.shape[1]
        distinct, inverse = np.unique(ids, return_inverse=True)
        words = np.array([self._word_embeddings[i] for i in distinct.tolist()], dtype=np.float32)
        inputs = {"embeddings": words[inverse.T] + self._positions[:length, None]}
        if self._relative_bias is not None:
            inputs["position_bias"] = self._relative_bias.T[:, _compute_distance_buckets(length)]
        return self._session.run(None, inputs)[0].swapaxes(0, 1)


def _run_export(session: Any, ids: IntArray) -> FloatArray:
    """Run a model's own ONNX file on the inputs that it declares."""
    inputs = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
        "position_ids": np.arange(ids.shape[1])[None],
    }
    return session.run(None, {node.name: inputs[node.name] for node in session.get_inputs()})[0]


def _compute_distance_buckets(length: int) -> IntArray:
    offset = np.arange(length)[None] - np.arange(length)[:, None]
    distance = np.abs(offset)
    log_distance = np.log2(np.maximum(distance, 1) / _EXACT_BUCKETS)
    fraction = log_distance / np.log2(_MAX_DISTANCE / _EXACT_BUCKETS)
    bucket = (_EXACT_BUCKETS * (1 + fraction)).astype(int).clip(max=2 * _EXACT_BUCKETS - 1)
    return np.where(distance < _EXACT_BUCKETS, distance, bucket) + 2 * _EXACT_BUCKETS * (offset > 0)


def _create_session(model: bytes | str, device: str, optimize: bool) -> Any:
    """Create a session that runs each call on the caller's thread."""
    # Only this variable, set before the import, fully disables the runtime's telemetry.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Memory patterns are cached per batch shape, and there are thousands of shapes.
    options.enable_mem_pattern = False
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if device == "cpu":
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    if _CUDA_PROVIDER in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()
        session = onnxruntime.InferenceSession(model, options, [_CUDA_PROVIDER], enable_fallback=0)
        if _CUDA_PROVIDER in session.get_providers():
            return session
    raise InputError(
        "ONNX Runtime can't use a CUDA GPU here. On a machine that has one, replace the package "
        "onnxruntime with onnxruntime-gpu[cuda,cudnn].",
        code="cuda_unavailable",
        hint="Otherwise use --device cpu.",
    )
