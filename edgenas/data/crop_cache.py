"""Decoded crops on disk, a shard of images to an entry, keyed by what the images hold."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import BytesIO

import numpy as np

from edgenas.cache import cached, store
from edgenas.data.decode import Pixels
from edgenas.data.samples import Sample
from edgenas.data.splits import set_digest

_KIND = "images"
_DECODER_VERSION = 1  # raise it when an image would decode to other pixels


def _key(shard: Sequence[Sample], side_px: int) -> str:
    return f"{set_digest(sample.digest for sample in shard)}-{side_px}px-{_DECODER_VERSION}.npz"


def cached_crops(shard: Sequence[Sample], side_px: int) -> dict[str, Pixels]:
    """By digest. It lacks those that there was no time to decode, and all if the entry is damaged."""
    if path := cached(_KIND, _key(shard, side_px)):
        # The archive's checksums find any damage, which then shows as one of many kinds of error.
        with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as entry:
            digests, crops = entry["digests"], entry["crops"]
            if crops.dtype == np.uint8 and crops.shape == (len(digests), side_px, side_px, 3):
                found = dict(zip(digests.astype(str).tolist(), crops, strict=True))
                return {sample.digest: found[sample.digest] for sample in shard if sample.digest in found}
    return {}


def store_crops(shard: Sequence[Sample], side_px: int, crops: Mapping[str, Pixels]) -> None:
    content = BytesIO()
    np.savez(content, digests=np.array(list(crops), "S"), crops=np.stack(list(crops.values())))
    store(_KIND, _key(shard, side_px), content.getvalue())
