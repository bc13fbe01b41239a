"""The test F1 of the rule that `select_decoder` fits to real models' scores.

    python benchmarks/rules.py

It reads each `scores/NAME/scores.npz` in the folder that FMEASURE_DATA names. Such a file has the
labels and probabilities of held-out and test rows: `y_held`, `p_held`, `y_test` and `p_test`.
"""

import os
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

import fmeasure_keras as fk

from _tables import print_table


def score(y: np.ndarray, labels: np.ndarray, average: str) -> float:
    # Macro F leaves out the labels that no test row has, so that 0/0 decides nothing.
    kept = y.any(axis=0) if average == "macro" else slice(None)
    return 100 * f1_score(y[:, kept], np.array(labels)[:, kept], average=average, zero_division=1)


def main() -> None:
    rows = []
    scores = []
    for path in sorted(Path(os.environ["FMEASURE_DATA"]).glob("scores/*/scores.npz")):
        data = np.load(path)
        held_out = data["y_held"], data["p_held"]
        for average in ("samples", "micro", "macro"):
            single = fk.thresholds.fit_global(*held_out, average=average)
            selected, report = fk.select_decoder(*held_out, average=average)
            decoders = (fk.layers.ThresholdDecoder(), single, selected)
            decisions = (decoder(data["p_test"])["labels"] for decoder in decoders)
            scores.append([score(data["y_test"], labels, average) for labels in decisions])
            cells = [f"{f:.1f}" for f in scores[-1]]
            rows.append([path.parent.name, average, *cells, f"`{report.selected}`"])
    rows.append(["Mean", "", *(f"{f:.1f}" for f in np.mean(scores, axis=0)), ""])
    rules = ["Cut at 0.5", "Tuned threshold", "Selected rule"]
    print_table(["Data", "Average", *rules, "Which rule"], rows)


if __name__ == "__main__":
    main()
