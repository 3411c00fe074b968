"""An agent's file: safetensors, with a JSON header. It holds no code and no rows."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from ..arrays import Floats, NamedArrays
from ..errors import FileError
from ..files import FilePath, write_atomically
from ..problem import hidden
from ..problem.fingerprint import Fingerprint, synthetic_cases
from ..problem.problem import Problem
from ..problem.spec import ProblemSpec
from .weights import Weights

FORMAT = 3
_OLDEST_FORMAT = 2
MOST_BYTES = 2**28
_STAND_IN = "stand-in."


@dataclass(frozen=True)
class Stored:
    kind: str
    settings: dict[str, Any]
    shares: tuple[float, ...]  # the sizes of the actions that the policy was trained on
    weights: Weights
    curve: pd.DataFrame
    stand_in: NamedArrays = field(default_factory=dict)  # what was learned of a black box
    needs_reward: bool = False  # whether it ranks plans by a reward of the user's


@dataclass(frozen=True)
class TrainedFor:
    """The problem that an agent was trained for, and what its model said of synthetic rows."""

    spec: ProblemSpec
    probes: Floats
    scores: Floats  # of the probes
    fingerprint: Fingerprint | None  # format 2 has none


def write(path: FilePath, stored: Stored, problem: Problem) -> None:
    gate = problem.gate
    if gate.typical is None:
        raise FileError(
            "The model scores none of the synthetic rows by which a saved agent would know it."
        )
    placeholders = hidden.placeholders(problem.spec)
    spec = hidden.renamed(problem.spec, placeholders, hidden=True)
    stored = replace(stored, weights=stored.weights.with_levels(placeholders))
    fingerprint = Fingerprint.of(gate, synthetic_cases(spec))
    arrays = {"probes": gate.probes, "scores": gate.on_probes.score}
    arrays["fingerprint"] = fingerprint.scores
    arrays["curve"] = np.ascontiguousarray(stored.curve.to_numpy(float))
    for name, layers in stored.weights.networks.items():
        for i, (weights, biases) in enumerate(layers):
            arrays[f"{name}.{i}.weights"] = weights
            arrays[f"{name}.{i}.biases"] = biases
    arrays |= {_STAND_IN + name: np.ascontiguousarray(own) for name, own in stored.stand_in.items()}
    header = {
        "kind": stored.kind,
        "settings": stored.settings,
        "problem": spec.to_plain(),
        "structure": fingerprint.structure,
        "shares": stored.shares,
        "needs_reward": stored.needs_reward,
        "layers": {name: len(layers) for name, layers in stored.weights.networks.items()},
        "inputs": stored.weights.inputs,
        "outputs": stored.weights.outputs,
        "curve": list(stored.curve.columns),
    }
    text = json.dumps(header)
    metadata = {"recourse_format": str(FORMAT), "agent": text, "sha256": _digest(text, arrays)}
    if len(content := safetensors.numpy.save(arrays, metadata)) > MOST_BYTES:
        raise FileError(f"The agent is past the limit of {MOST_BYTES >> 20} MB. Narrow its layers.")
    write_atomically(path, content, private=False)  # it holds nobody's data


def read(path: FilePath) -> tuple[Stored, TrainedFor]:
    header, arrays = _contents(path)
    networks = {
        name: [(arrays[f"{name}.{i}.weights"], arrays[f"{name}.{i}.biases"]) for i in range(count)]
        for name, count in header["layers"].items()
    }
    weights = Weights(networks, header["inputs"], header["outputs"])
    curve = pd.DataFrame(arrays["curve"], columns=header["curve"]).astype({"steps": int})
    fingerprint = None
    if "fingerprint" in arrays:
        fingerprint = Fingerprint(structure=header["structure"], scores=arrays["fingerprint"])
    origin = TrainedFor(
        spec=ProblemSpec.from_plain(header["problem"]),
        probes=arrays["probes"],
        scores=arrays["scores"],
        fingerprint=fingerprint,
    )
    stored = Stored(
        kind=header["kind"],
        settings=header["settings"],
        shares=tuple(header["shares"]),
        weights=weights,
        curve=curve,
        stand_in={
            name.removeprefix(_STAND_IN): own
            for name, own in arrays.items()
            if name.startswith(_STAND_IN)
        },
        needs_reward=header.get("needs_reward", False),
    )
    return stored, origin


def _contents(path: FilePath) -> tuple[dict[str, Any], NamedArrays]:
    if not Path(path).is_file():
        raise FileError(f"There is no file {path}.")
    if Path(path).stat().st_size > MOST_BYTES:
        raise FileError(f"{path} is past the limit of {MOST_BYTES >> 20} MB for a saved agent.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata.get("recourse_format"))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise FileError(f"{path} is not a saved agent, or is damaged: {error}.") from None
    if metadata.get("sha256") != _digest(metadata.get("agent", ""), arrays):
        raise FileError(f"{path} is damaged: its contents do not match their checksum.")
    return json.loads(metadata["agent"]), arrays


def _check_format(path: FilePath, version: str | None) -> None:
    if version is None:
        raise FileError(f"{path} is not a saved agent.")
    if version not in map(str, range(_OLDEST_FORMAT, FORMAT + 1)):
        mend = "Train the agent again." if version == "1" else "Upgrade recourse."
        raise FileError(
            f"{path} has format {version}; this version reads {_OLDEST_FORMAT} to {FORMAT}. {mend}"
        )


def _digest(text: str, arrays: NamedArrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.shape}{array.dtype}".encode() + array.tobytes())
    return digest.hexdigest()
