"""How quickly the studio answers over HTTP: the rule editor's preview, and each page's requests.

    python -m benchmarks.web DATA [--size 100000]

The previews are those of a person typing. Each keyword, pattern and example is sent after every
key, and a request that was sent before is not sent again. The first one, which reads the corpus
into memory, is timed apart. Run it on an idle machine.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common import create_parser, create_workspace, print_row
from benchmarks.synthetic import generate_messages
from tests.support.datasets import read_dataset
from tests.support.studio import StudioClient, run_studio

TARGET = "under 200 ms on 100,000 messages"
KEYWORDS = ["card", "top up", "exchange rate", "not arrived", "pending transfer", "my account"]
PATTERNS = [
    r"\bcard\b.{0,40}\b(?:not|never) (?:arrived|come)\b",
    r"(charged|billed) (twice|two times)",
    r"\bref \d{6}\b",
]
EXAMPLES = ["I am still waiting on my card", "why was I charged a fee for taking out cash"]

SpecFields = dict[str, Any]


def list_prefixes(texts: list[str]) -> list[str]:
    prefixes = (text[:end] for text in texts for end in range(1, len(text) + 1))
    return list(dict.fromkeys(text for text in prefixes if not text.endswith(" ")))


def iter_preview_requests() -> Iterator[tuple[str, list[SpecFields]]]:
    yield "keyword", [{"kind": "keyword", "phrases": [text]} for text in list_prefixes(KEYWORDS)]
    yield "regex", [{"kind": "regex", "pattern": text} for text in list_prefixes(PATTERNS)]
    neighbours = {"kind": "neighbours", "threshold": 0.72}
    yield "neighbours", [neighbours | {"anchors": [text]} for text in list_prefixes(EXAMPLES)]
    thresholds = [{"anchors": EXAMPLES, "threshold": step / 100} for step in range(50, 90)]
    yield "neighbours, moving the threshold", [neighbours | fields for fields in thresholds]


def time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    response = call()
    return time.perf_counter() - start, response


def measure_previews(client: StudioClient, intent: int) -> None:
    def time_preview(rule: SpecFields) -> tuple[float, Any]:
        path = "projects/bank/rules/preview"
        return time_call(partial(client.post, path, rule=rule | {"intent": intent}))

    for title, specs in iter_preview_requests():
        first, _ = time_preview(specs[-1])
        # A half-typed pattern that isn't valid is rejected at once, and would bias the times.
        times = [
            1000 * seconds
            for seconds, response in map(time_preview, specs[:-1])
            if response["preview"]
        ]
        median, p95 = np.percentile(times, [50, 95])
        summary = f"{p95:.0f} ms (median {median:.0f} ms of {len(times)}; the first {first:.1f} s)"
        print_row(f"preview at p95: {title}", summary, TARGET)


def measure_pages(client: StudioClient, intent: int) -> None:
    for path in ("pulse", "rules", "analysis", "map", "history"):
        seconds, _ = time_call(partial(client.get, f"projects/bank/{path}"))
        print_row(f"GET {path}, first time", f"{seconds:.2f} s")
    revision = client.get("projects/bank/rules")["revisions"][str(intent)]
    rule = {"kind": "keyword", "intent": intent, "phrases": ["please advise"]}
    seconds, _ = time_call(
        partial(client.run_job, "projects/bank/rules/save", rule=rule, revision=revision)
    )
    print_row("saving a rule, with new labels and their diff", f"{seconds:.2f} s")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="the number of messages")
    options = parser.parse_args()
    with create_workspace() as workspace:
        messages = workspace.write_csv(
            "messages.csv", generate_messages(options.data, options.size)
        )
        examples = workspace.write_csv(
            "examples.csv", read_dataset(options.data, "banking77/examples_5")
        )
        labels = workspace.run_cli("run", "bank", messages, "--examples", examples)["labels"]
        print(f"{labels['messages']:,} messages, {labels['intents']} intents, {labels['lfs']} LFs")
        with run_studio(workspace.directory) as client:
            intent = client.get("projects/bank/intents")["intents"][0]["id"]
            measure_previews(client, intent)
            measure_pages(client, intent)


if __name__ == "__main__":
    main()
