"""The media seam: bytes that are written once, under a key that is never used again."""

from store.blobs.base import (
    Blobs,
    BlobSource,
    Extent,
    Item,
    ListedBlob,
    file_id_of,
    is_pack,
    new_key,
)

__all__ = [
    "BlobSource",
    "Blobs",
    "Extent",
    "Item",
    "ListedBlob",
    "file_id_of",
    "is_pack",
    "new_key",
]
