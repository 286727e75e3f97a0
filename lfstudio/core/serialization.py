"""Explicit keys for stored formats, `--json` output and the studio's JSON.

The keys are a public format. They are declared apart from the attributes, so that renaming an
attribute can't change one.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

_ATTRIBUTES_BY_KEY: dict[type, dict[str, str]] = {}


def serializable[T](keys: str) -> Callable[[type[T]], type[T]]:
    """Declare a dataclass's keys, after those of its base classes, each as `key[=attribute]`.

    >>> from dataclasses import dataclass
    >>> @serializable("name share=fraction")
    ... @dataclass
    ... class Row:
    ...     name: str
    ...     fraction: float
    >>> dump_json([Row("refund", 0.5)])
    '[{"name": "refund", "share": 0.5}]'
    >>> from_dict(Row, {"name": "refund", "share": 0.5})
    Row(name='refund', fraction=0.5)
    """

    def register(cls: type[T]) -> type[T]:
        attributes: dict[str, str] = {}
        for base in cls.__bases__:
            attributes |= _ATTRIBUTES_BY_KEY.get(base, {})
        for key, _, attribute in (entry.partition("=") for entry in keys.split()):
            attributes[key] = attribute or key
        if unknown := set(attributes.values()) - set(vars(cls)["__dataclass_fields__"]):
            raise TypeError(f"{cls.__name__} has no fields {sorted(unknown)}")
        _ATTRIBUTES_BY_KEY[cls] = attributes
        return cls

    return register


def to_dict(record: object) -> dict[str, Any]:
    """Return a `serializable` record's values by key. Nested records are not converted."""
    return {key: getattr(record, name) for key, name in _ATTRIBUTES_BY_KEY[type(record)].items()}


def from_dict[T](cls: type[T], values: Mapping[str, Any]) -> T:
    """Invert `to_dict`. A missing key takes the field's default, and other keys are ignored."""
    attributes = _ATTRIBUTES_BY_KEY[cls]
    return cls(**{name: values[key] for key, name in attributes.items() if key in values})


def dump_json(value: object, **options: Any) -> str:
    """Call `json.dumps` with support for `serializable` records, NumPy values and paths."""
    return json.dumps(value, default=_encode_value, **options)


def _encode_value(value: Any) -> Any:
    if type(value) in _ATTRIBUTES_BY_KEY:
        return to_dict(value)
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} has no keys declared with @serializable")
