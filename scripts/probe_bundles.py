"""Give every NPU partition of some bundles to the vendor's compiler.

    python scripts/probe_bundles.py rk3588 rec.bundle det.bundle --python rknn-env/bin/python

Fails where the vendor refuses a partition, or puts anything of it on the CPU but reshapes at its boundary.
"""

import argparse
import sys
from pathlib import Path

from npubridge.bundle import read_manifest
from npubridge.errors import BridgeError
from probes.vendor import VENDORS, Vendor, add_vendor_arguments


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=VENDORS)
    parser.add_argument("bundles", nargs="+", type=Path, metavar="BUNDLE")
    add_vendor_arguments(parser)
    args = parser.parse_args()
    try:
        files = [
            bundle / partition.file
            for bundle in args.bundles
            for partition in read_manifest(bundle).partitions
            if partition.place == "npu"
        ]
    except BridgeError as error:
        parser.error(str(error))
    failures = 0
    with Vendor(args.target, args.python, args.device) as vendor:
        for file in files:
            objection = vendor.objection(file)
            failures += bool(objection)
            print(f"{file}: {objection or 'on the NPU'}", flush=True)
    print(f"{len(files) - failures} of {len(files)} NPU partitions were taken whole")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
