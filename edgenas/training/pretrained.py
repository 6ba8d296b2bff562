"""Reads the parents' checkpoints, which name their arrays as timm does."""

import re
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from safetensors import SafetensorError
from safetensors.numpy import load_file

from edgenas.errors import UserError
from edgenas.graph.weights import Weights
from edgenas.spaces.parent import IMAGENET_CLASSES, Parent
from edgenas.spaces.units import Unit

_FILE_NAME = "model.safetensors"
_NORM_ROLES = {"scale": "weight", "shift": "bias", "mean": "running_mean", "variance": "running_var"}

type _Names = dict[str, tuple[str, str]]  # our node: timm's layer, and the batch norm after it


def checkpoint_path(parent: Parent, weights_folder: Path | None = None) -> Path:
    """Download the checkpoint on first use, or find it in `weights_folder`."""
    model = parent.repository.partition("/")[2]
    url = f"https://huggingface.co/{parent.repository}/resolve/{parent.revision}/{_FILE_NAME}"
    if weights_folder is not None:
        for path in (weights_folder / f"{model}.safetensors", weights_folder / model / _FILE_NAME):
            if path.is_file():
                return path
        raise UserError(f"{weights_folder} has no {model}.safetensors. Save {url} under that name.")
    if isinstance(
        cached := try_to_load_from_cache(parent.repository, _FILE_NAME, revision=parent.revision), str
    ):
        return Path(cached)
    try:
        # One quick question first: with no connection, a download retries for half a minute.
        address = hf_hub_url(parent.repository, _FILE_NAME, revision=parent.revision)
        get_hf_file_metadata(address, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        return Path(hf_hub_download(parent.repository, _FILE_NAME, revision=parent.revision))
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise UserError(
            f"Cannot download the pretrained {parent.name} ({type(error).__name__}). Check the connection, "
            f"or save {url} as DIR/{model}.safetensors on another machine and pass --weights DIR."
        ) from error


def load_parent(parent: Parent, path: Path) -> Weights:
    """The parent's weights, with its ImageNet classifier."""
    try:
        arrays = load_file(path)
        names = _layer_names(parent, arrays)
        weights = {}
        for name, shape in parent.chain.lower(IMAGENET_CLASSES).weight_shapes.items():
            node, _, role = name.rpartition("/")
            layer, norm = names[node]
            source = f"{norm}.{_NORM_ROLES[role]}" if role in _NORM_ROLES else f"{layer}.{role}"
            weights[name] = arrays[source].astype("float32").reshape(shape)
    except (SafetensorError, KeyError, ValueError, IndexError) as error:
        raise UserError(
            f"{path} is not the checkpoint of {parent.repository} ({error}). Download it again."
        ) from error
    return weights


def _layer_names(parent: Parent, arrays: Weights) -> _Names:
    places = {
        tuple(map(int, match.groups())) for key in arrays if (match := re.match(r"blocks\.(\d+)\.(\d+)", key))
    }
    prefixes = [f"blocks.{stage}.{index}" for stage, index in sorted(places)]
    names = {"stem/expand": ("conv_stem", "bn1"), "classifier/linear": ("classifier", "")}
    for unit in parent.chain.units:
        if unit.activate_output:
            nodes = {"expand": _plain(prefixes.pop(0)), "project": _plain(prefixes.pop(0))}
        else:
            prefix = prefixes.pop(0)
            layers = _unit_layers(unit, universal=f"{prefix}.pw_exp.conv.weight" in arrays)
            nodes = {
                node: (f"{prefix}.{layer}", f"{prefix}.{norm}") for node, (layer, norm) in layers.items()
            }
        names |= {f"{unit.name}/{node}": pair for node, pair in nodes.items()}
    if parent.chain.head.hidden:
        return names | {"head/expand": _plain(prefixes.pop(0)), "head/hidden": ("conv_head", "norm_head")}
    return names | {"head/expand": ("conv_head", "bn2")}


def _plain(prefix: str) -> tuple[str, str]:
    return f"{prefix}.conv", f"{prefix}.bn1"


def _unit_layers(unit: Unit, universal: bool) -> _Names:
    if universal:
        parts = {"start": "dw_start", "expand": "pw_exp", "filter": "dw_mid", "project": "pw_proj"}
        return {node: (f"{part}.conv", f"{part}.bn") for node, part in parts.items()}
    gate = {"squeeze": ("se.conv_reduce", ""), "excite": ("se.conv_expand", "")}
    if unit.expand_kernel:
        return gate | {
            "expand": ("conv_pw", "bn1"),
            "filter": ("conv_dw", "bn2"),
            "project": ("conv_pwl", "bn3"),
        }
    return gate | {"filter": ("conv_dw", "bn1"), "project": ("conv_pw", "bn2")}


def load_parents(parents: Iterable[Parent], folder: Path | None) -> dict[Parent, Weights]:
    return {parent: load_parent(parent, checkpoint_path(parent, folder)) for parent in parents}
