"""The base of everything in a model file: frozen data that cannot hold code."""

import base64
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator


class Plain(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


def _unpack(stored: str | np.ndarray) -> np.ndarray:
    if isinstance(stored, np.ndarray):
        return stored
    cells = np.frombuffer(base64.b64decode(stored), "<f8")
    return cells.reshape(round(len(cells) ** 0.5), -1)


def _pack(matrix: np.ndarray) -> str:
    return base64.b64encode(matrix.astype("<f8").tobytes()).decode()


SquareMatrix = Annotated[np.ndarray, PlainValidator(_unpack), PlainSerializer(_pack)]
"""Stored row by row as little-endian doubles in base 64, which is exact and quick to load."""
