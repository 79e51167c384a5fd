"""The bundle format, and writing output whole or not at all."""

from npubridge.bundle.manifest import (
    FORMAT_VERSION,
    MANIFEST_NAME,
    Manifest,
    Partition,
    Place,
    Precompiled,
    TensorSpec,
    is_bundle,
    read_manifest,
    write_manifest,
)
from npubridge.bundle.replace_bundle import check_bundle_output, replacing_bundle
from npubridge.bundle.replace_file import check_file_output, replacing_file

__all__ = [
    "FORMAT_VERSION",
    "MANIFEST_NAME",
    "Manifest",
    "Partition",
    "Place",
    "Precompiled",
    "TensorSpec",
    "check_bundle_output",
    "check_file_output",
    "is_bundle",
    "read_manifest",
    "replacing_bundle",
    "replacing_file",
    "write_manifest",
]
