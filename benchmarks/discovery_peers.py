"""BERTopic's side of the discovery benchmark. It runs in the peers' environment, without lfstudio.

python -m benchmarks.discovery_peers MESSAGES.csv LANGUAGE [COUNT]    prints each text's topic
"""

import json
import sys

from bertopic import BERTopic

from benchmarks.speed.peers import read_texts


def find_topics(path: str, language: str, count: str = "") -> list[int]:
    """Use BERTopic's defaults, with its outliers reassigned, since each would count as wrong."""
    texts = read_texts(path)
    model = BERTopic(
        language="english" if language == "en" else "multilingual",
        # BERTopic counts the outliers as a topic.
        nr_topics=int(count) + 1 if count else None,
    )
    topics, _ = model.fit_transform(texts)
    if -1 in topics and max(topics) >= 0:
        topics = model.reduce_outliers(texts, topics)
    return [int(topic) for topic in topics]


if __name__ == "__main__":
    print(json.dumps(find_topics(*sys.argv[1:])))
