"""Readers of the public data sets and of exported rows, for tests and benchmarks."""

import json
from pathlib import Path

import pandas as pd


def read_dataset(data_directory: Path, name: str) -> pd.DataFrame:
    """Read a split such as "banking77/train", with every cell as a string."""
    return pd.read_csv(data_directory / f"{name}.csv", dtype=str, keep_default_na=False)


def read_jsonl(path: Path) -> pd.DataFrame:
    with path.open(encoding="utf-8") as lines:
        return pd.DataFrame(map(json.loads, lines))


def drop_out_of_scope(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that the public sets label "oos"."""
    return frame[frame.label != "oos"]


def rename_oos_to_other(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(label=frame.label.replace("oos", "other"))
