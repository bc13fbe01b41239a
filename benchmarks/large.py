"""Run the command on the large sets, and print their table in docs/results.md.

python benchmarks/large.py [RUN ...]

Each run is its own process, so its time and peak memory include reading, saving and the report.
The sets are looked for in the folder that FMEASURE_DATA names.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from _tables import print_table

_COMMAND = "import sys; from fmeasure_keras.cli import main; sys.exit(main())"
_GOEMOTIONS = ["{data}/text/goemotions/train.tsv", "--test={data}/text/goemotions/test.tsv"]
_DELICIOUS = "{data}/multilabel/delicious/delicious"
_TUNED = "--recipe=tuned"
_MINI_LM = "--backbone=hf://sentence-transformers/all-MiniLM-L6-v2"
RUNS = {
    "goemotions-macro": [*_GOEMOTIONS, _TUNED, "--average=macro"],
    "goemotions": [*_GOEMOTIONS, _TUNED],
    "goemotions-macro-paper": [*_GOEMOTIONS, "--average=macro"],
    "goemotions-macro-minilm": [*_GOEMOTIONS, _TUNED, "--average=macro", _MINI_LM],
    "delicious": [f"{_DELICIOUS}-train.arff", f"--test={_DELICIOUS}-test.arff", _TUNED],
    "wide": ["{wide}", _TUNED],
}


def write_wide(path: Path, rows: int = 20_000, width: int = 49_000, labels: int = 20) -> None:
    """Write bags of 20 random words, where each label adds two of its own 200 words."""
    rng = np.random.default_rng(0)
    cues = rng.choice(width, (labels, 200))
    lines = [f"@relation 'wide -C -{labels}'"]
    lines += [f"@attribute a{index} {{0,1}}" for index in range(width + labels)]
    lines.append("@data")
    for present in rng.random((rows, labels)) < 0.1:
        columns = set(rng.integers(width, size=20))
        for label in np.flatnonzero(present):
            columns |= {*rng.choice(cues[label], 2), width + label}
        lines.append("{" + ",".join(f"{column} 1" for column in sorted(columns)) + "}")
    path.write_text("\n".join(lines))


def run(name: str, folder: Path) -> list[str]:
    places = {"data": os.environ["FMEASURE_DATA"], "wide": folder / "wide.arff"}
    if name == "wide":
        write_wide(folder / "wide.arff")
    arguments = [argument.format(**places) for argument in RUNS[name]]
    options = [f"--out={folder / name}", f"--cache-dir={folder}"]
    start = time.monotonic()
    command = [sys.executable, "-c", _COMMAND, "compare", *arguments, *options]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"{name} failed.")
    minutes = (time.monotonic() - start) / 60
    report = json.loads((folder / name / "report.json").read_bytes())
    methods = ("br", "br_glob", report["selected"])
    scores = [f"{100 * report['methods'][method]['test']:.1f}" for method in methods]
    # Linux counts this in KiB.
    gigabytes = usage.ru_maxrss * 1024 / 1e9
    return [name, *scores, f"`{report['selected']}`", f"{minutes:.1f}", f"{gigabytes:.1f}"]


def main() -> None:
    names = sys.argv[1:] or RUNS
    if "FMEASURE_DATA" not in os.environ or set(names) - set(RUNS):
        sys.exit(f"Set FMEASURE_DATA, and choose among {', '.join(RUNS)}.")
    with tempfile.TemporaryDirectory() as folder:
        rows = [run(name, Path(folder)) for name in names]
    methods = ["Cut at 0.5", "Tuned threshold", "Selected method", "Which method"]
    print_table(["Run", *methods, "Minutes", "Peak memory (GB)"], rows)


if __name__ == "__main__":
    main()
