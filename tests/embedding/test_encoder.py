import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer

from lfstudio.core.arrays import normalize_vectors
from lfstudio.core.errors import InputError
from lfstudio.embedding import encoder
from lfstudio.embedding.embedder import Embedder
from lfstudio.embedding.model_files import (
    EncoderSpec,
    get_default_encoder,
    get_model_directory,
    pin_revision,
)

UNUSUAL_TEXTS = [
    "",
    " ",
    "😀😀",
    "我的卡在哪里",
    "أين بطاقتي",
    "a\x00b",
    "\ud800",
    "lost bag " * 12_000,
]


@pytest.fixture(scope="module")
def hub_directory():
    return get_model_directory(pin_revision(EncoderSpec()))


@pytest.fixture
def directory(hub_directory, tmp_path):
    """A mutable copy of the default model."""
    return shutil.copytree(hub_directory, tmp_path / "model")


def embed_texts(texts, name=None):
    return Embedder(EncoderSpec(str(name)) if name else EncoderSpec(), None).embed_texts(texts)


def get_token_ids(directory, text):
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    return tokenizer.compile().encode(text, padding=None).ids


def run_reference_bert(directory, text):
    """Compute the last layer's token vectors by BERT's definition."""
    weights, ids = load_file(directory / "model.safetensors"), get_token_ids(directory, text)

    def apply_dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = weights["embeddings.word_embeddings.weight"][ids]
    x = x + weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = apply_norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(6)):
        query, key, value = (
            apply_dense(x, f"{layer}.attention.self.{name}")
            .reshape(len(ids), 12, 32)
            .swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        context = softmax(query @ key.swapaxes(1, 2) / 32**0.5, axis=2) @ value
        update = apply_dense(
            context.swapaxes(0, 1).reshape(x.shape), f"{layer}.attention.output.dense"
        )
        x = apply_norm(x + update, f"{layer}.attention.output")
        hidden = apply_dense(x, f"{layer}.intermediate.dense")
        hidden = hidden * (1 + erf(hidden / 2**0.5)) / 2
        x = apply_norm(x + apply_dense(hidden, f"{layer}.output.dense"), f"{layer}.output")
    return x


def test_vectors_are_close_to_the_unquantized_model(hub_directory):
    for text in ["Where is my card?", "I was charged twice for order 5512, please refund one."]:
        assert (
            embed_texts([text])[0]
            @ normalize_vectors(run_reference_bert(hub_directory, text).mean(0))
            > 0.99
        )


def test_gpu_graph_is_the_unquantized_model(hub_directory, monkeypatch):
    session = encoder._create_session
    monkeypatch.setattr(
        encoder, "_create_session", lambda model, _, **options: session(model, "cpu", **options)
    )
    vector = encoder.Encoder(pin_revision(EncoderSpec()), "cuda").encode_texts(
        ["Where is my card?"]
    )[0]
    expected = normalize_vectors(run_reference_bert(hub_directory, "Where is my card?").mean(0))
    assert np.abs(vector - expected).max() <= 2**-11


@pytest.mark.parametrize("cores", [1, 5])
def test_vector_is_independent_of_batch_and_thread_count(cores, monkeypatch):
    random = np.random.default_rng(cores)
    words = ["my", "card", "was", "not", "refund", "late", "?", "PIN", "12", "é"]
    texts = [
        " ".join(random.choice(words, random.integers(1, 8))) for _ in range(150)
    ] + UNUSUAL_TEXTS
    unbatched = np.vstack([embed_texts([text]) for text in texts])
    monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
    order = random.permutation(len(texts))
    assert np.array_equal(embed_texts([texts[row] for row in order]), unbatched[order])
    assert unbatched.dtype == np.float32
    assert np.allclose(np.linalg.norm(unbatched, axis=1), 1, atol=0.001)


def test_compiled_network_is_cached_and_no_cache_state_changes_a_vector(tmp_path, monkeypatch):
    def encode_text():
        return encoder.Encoder(pin_revision(EncoderSpec()), "cpu").encode_texts(
            ["Where is my card?"]
        )

    expected = encode_text()
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    (tmp_path / "cache").touch()  # nothing can be written under a file
    assert np.array_equal(encode_text(), expected)
    (tmp_path / "cache").unlink()
    encode_text()
    [entry] = (tmp_path / "cache/embedding").iterdir()
    with entry.open("r+b") as file:
        file.seek(entry.stat().st_size // 2)
        file.write(bytes(64))
    assert np.array_equal(encode_text(), expected)
    monkeypatch.delattr("lfstudio.embedding.network.compile_network")
    assert np.array_equal(encode_text(), expected)


def test_no_texts_give_an_empty_matrix_with_the_right_dimension():
    assert embed_texts([]).shape == (0, 384)


def test_local_model_uses_its_own_pooling_and_length(directory):
    (directory / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    (directory / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 6}))
    vector = embed_texts(["where is my card and why is it late"], directory)[0]
    tokens = run_reference_bert(directory, "where is my card")
    assert vector @ normalize_vectors(tokens[0]) > 0.99 > vector @ normalize_vectors(tokens.mean(0))


def test_changed_directory_gets_a_new_key_and_invalidates_its_pin(directory):
    before = pin_revision(EncoderSpec(str(directory)))
    (directory / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 7}))
    assert Embedder(before, None).key != Embedder(EncoderSpec(str(directory)), None).key
    with pytest.raises(InputError, match="has changed"):
        Embedder(before, None).embed_texts(["hello"])


def test_other_architecture_runs_from_its_onnx_export(hub_directory, tmp_path):
    table = np.random.default_rng(0).normal(size=(30522, 4)).astype(np.float32)
    network = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])],
        "static",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [None, None, 4])],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(network, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    shutil.copy(hub_directory / "tokenizer.json", tmp_path)
    expected = normalize_vectors(table[get_token_ids(hub_directory, "lost card")].mean(0))
    assert np.allclose(embed_texts(["lost card"], tmp_path)[0], expected, atol=2**-11)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", "cut off", "can't be used"),
        ("config.json", "{", "damaged"),
        ("config.json", '{"model_type": "t5"}', "model.onnx"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "Dense"),
        ("1_Pooling/config.json", '{"pooling_mode": "weightedmean"}', "weightedmean"),
    ],
)
def test_unsupported_model_is_rejected(directory, file, content, message):
    (directory / file).write_text(content)
    with pytest.raises(InputError, match=message):
        embed_texts(["hello"], directory)


def test_unknown_encoder_name_is_rejected():
    with pytest.raises(InputError, match="neither a directory nor"):
        embed_texts(["hello"], "./no/such/directory")


def test_cuda_never_falls_back_to_the_cpu():
    embed_texts(["turns the runtime's telemetry off before it is imported"])
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this runtime has CUDA")
    on_gpu = Embedder(EncoderSpec(), None, "cuda")
    assert on_gpu.key != Embedder(EncoderSpec(), None).key
    with pytest.raises(InputError, match="onnxruntime-gpu"):
        on_gpu.embed_texts(["hello"])


def test_other_languages_get_the_multilingual_encoder():
    assert get_default_encoder("en") == EncoderSpec()
    assert "multilingual" in get_default_encoder("es").name


@pytest.fixture
def broken_hub():
    """Yield the address of a mock hub that rejects every request, and the requested paths."""
    requested_paths = []

    class RejectingHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(403)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), RejectingHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", requested_paths
        server.shutdown()


def embed_in_subprocess(**environment):
    code = (
        "import os, sys; from lfstudio.embedding.embedder import Embedder, EncoderSpec\n"
        "Embedder(EncoderSpec(), None).embed_texts(['hello'])\n"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], 'torch' in sys.modules)"
    )
    inherited = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def test_downloaded_model_needs_no_network_and_no_torch(hub_directory, broken_hub):
    address, requested_paths = broken_hub
    assert embed_in_subprocess(HF_ENDPOINT=address).stdout.split() == ["1", "False"]
    assert not requested_paths


def test_failed_first_download_is_a_clear_error(broken_hub, cli, monkeypatch):
    address, requested_paths = broken_hub
    monkeypatch.setenv("HF_ENDPOINT", address)
    monkeypatch.setenv("HF_HUB_CACHE", str(cli.directory / "hub"))
    (cli.directory / "messages.txt").write_text("where is my parcel\n")
    assert "needs the network once" in cli("run", "shop", "messages.txt", exit_code=1).stderr
    assert requested_paths


def test_mentions_and_links_do_not_change_a_vector():
    baseline, tweet, link, empty = embed_texts(
        ["my bag is lost", "@airline  my bag is lost https://t.co/x1", "https://t.co/x1", ""]
    )
    assert np.array_equal(baseline, tweet)
    assert not np.array_equal(link, empty)


def test_pooled_token_vectors_equal_the_text_vector(hub_directory):
    texts = ["where is my card", "hi", "where is my bag"]
    tokens = Embedder(EncoderSpec(), None).embed_tokens(texts)
    assert [len(matrix) for matrix in tokens] == [
        len(get_token_ids(hub_directory, text)) for text in texts
    ]
    assert np.array_equal(
        [normalize_vectors(matrix.sum(axis=0)) for matrix in tokens], embed_texts(texts)
    )
