"""Draws that Paddle has run, kept as one archive of draw folders per case, so that tests need no Paddle."""

import io
import json
import lzma
import sys
import tarfile
from pathlib import Path

from differential.judge import read_facts

STORE = Path(__file__).parent / "recorded"
SMALL_DRAW_BYTES = 3000  # compressed; a larger draw is kept only for want of a small one
LZMA_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 9, "dict_size": 1 << 20}]


def archive_of(case):
    return STORE / f"{case.name}.tar.xz"


def extract(case, root, source=""):
    """Unpack the draws that were recorded from `source`, or all of them, and return their folders."""
    files = {name: content for name, content in _read(archive_of(case)).items() if name.startswith(source)}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return sorted({root / name.partition("/")[0] for name in files})


def record(case, source, passed):
    """Replace the case's draws from `source` by a few of `passed`, which maps a draw's folder to its converters."""
    archive = archive_of(case)
    other_sources = tuple(other for other in case.sources if other != source)
    files = {name: content for name, content in _read(archive).items() if name.startswith(other_sources)}
    for folder in _choose(passed, case.keep):
        files |= _files(folder)
    archive.parent.mkdir(parents=True, exist_ok=True)
    archive.write_bytes(_pack(files))


def _choose(passed, count):
    """`count` draws, and as many more as it takes to use every converter that the run used."""
    excess = {folder: max(len(_pack(_files(folder))) - SMALL_DRAW_BYTES, 0) for folder in passed}
    missing, left, chosen = set().union(*passed.values()), list(passed), []
    while left and (missing or len(chosen) < count):
        best = min(left, key=lambda folder: (-len(passed[folder] & missing), excess[folder]))
        left.remove(best)
        chosen.append(best)
        missing -= passed[best]
    return chosen


def _files(folder):
    paths = [folder / "inputs.npz", folder / "expected.npz", *(folder / "model").iterdir()]
    files = {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in paths if path.suffix != ".info"}
    files[f"{folder.name}/draw.json"] = json.dumps(read_facts(folder) | {"drawn": []}).encode()
    for name, content in files.items():
        if any(path.encode() in content for path in (str(STORE.parent), str(folder), sys.prefix, "site-packages")):
            raise ValueError(f"{name} holds a path of this machine.")
    return files


def _pack(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return lzma.compress(stream.getvalue(), filters=LZMA_FILTERS)


def _read(file):
    if not file.exists():
        return {}
    with tarfile.open(file, "r:xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}
