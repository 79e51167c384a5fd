"""Check a profile against the vendor's compiler, on every form in tests/support/op_forms.

    python scripts/probe_target.py qnn
    python scripts/probe_target.py rk3588 --python rknn-env/bin/python

Fails where the profile accepts a form, as it is or once legalised, that the vendor refuses, puts on the CPU or
miscomputes. Also lists the forms that the profile keeps on the host though the vendor got this example right.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from probes.vendor import VENDORS, Vendor, add_vendor_arguments

from npubridge import emit
from npubridge.errors import UnsupportedError
from npubridge.ir import Graph
from npubridge.passes.legalise import legalise
from npubridge.targets import Profile, load_target

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.op_forms import FORMS, build_form


def accepts(profile: Profile, graph: Graph) -> bool:
    edges = [*graph.inputs, *graph.outputs.values()]
    return not any(map(profile.rejections, graph.nodes)) and not any(map(profile.boundary_rejections, edges))


def probe(name: str, profile: Profile, vendor: Vendor, file: Path, rejected_too: bool) -> Iterator[tuple[str, str]]:
    """Verdicts on one form, each with the vendor's objection."""
    graph, feeds = build_form(name)

    def objection() -> str:
        try:
            emit.save(graph, file, profile.opset)
        except UnsupportedError as error:
            return str(error)
        return vendor.objection(file, feeds)

    if not graph.nodes:
        return
    if accepts(profile, graph):
        yield ("DISAGREES", why) if (why := objection()) else ("accepted", "")
        return
    why = objection() if rejected_too else "not probed"
    legalise(graph, profile)
    if not accepts(profile, graph):
        yield "rejected" if why else "needless", why
    elif graph.nodes and (why_not := objection()):
        yield "DISAGREES", f"once legalised, {why_not}"
    else:
        yield "legalised", why


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=VENDORS)
    parser.add_argument("--profile", help="a profile file to check in place of the target's own")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the forms whose names match")
    parser.add_argument("--quick", action="store_true", help="skip the forms that the profile rejects")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every form")
    add_vendor_arguments(parser)
    args = parser.parse_args()
    profile, counts = load_target(args.profile or args.target), Counter[str]()
    if not (names := [name for name in FORMS if re.search(args.k, name)]):
        parser.error(f"no form matches {args.k!r}")
    with Vendor(args.target, args.python, args.device) as vendor, tempfile.TemporaryDirectory() as scratch:
        for name in names:
            for verdict, why in probe(name, profile, vendor, Path(scratch, "form.onnx"), not args.quick):
                counts[verdict] += 1
                if args.verbose or verdict in ("DISAGREES", "needless"):
                    print(f"{verdict:10}{name}  {why}", flush=True)
    print(f"{counts.total()} forms: " + ", ".join(f"{n} {verdict.lower()}" for verdict, n in counts.most_common()))
    return 1 if counts["DISAGREES"] else 0


if __name__ == "__main__":
    sys.exit(main())
