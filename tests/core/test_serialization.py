"""Explicit serializers, and the fields of errors."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from lfstudio.core.errors import InputError
from lfstudio.core.serialization import dump_json, from_dict, serializable, to_dict


@serializable("share=fraction")
@dataclass
class Base:
    fraction: float


@serializable("rows")
@dataclass
class Derived(Base):
    rows: object = ()
    internal: int = 0


def test_only_declared_keys_are_written_with_those_of_the_base_first():
    assert dump_json(Derived(0.5, np.arange(2), 7)) == '{"share": 0.5, "rows": [0, 1]}'
    assert from_dict(Derived, to_dict(Derived(0.5, [1]))) == Derived(0.5, [1])


def test_a_renamed_field_fails_when_the_class_is_defined():
    with pytest.raises(TypeError, match="no fields \\['share'\\]"):
        serializable("share")(Base)


def test_a_dataclass_without_declared_keys_is_not_serialized():
    @dataclass
    class Undeclared:
        value: int

    with pytest.raises(TypeError, match="Undeclared"):
        dump_json(Undeclared(1))


def test_an_error_from_a_dask_worker_keeps_its_code_hint_and_fields():
    error = pickle.loads(pickle.dumps(InputError("No.", code="id_conflict", hint="Retry.", id="7")))
    assert (str(error), error.code, error.fields) == ("No. Retry.", "id_conflict", {"id": "7"})
