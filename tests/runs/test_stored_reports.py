"""A program that reads a released `report.json` can read today's.

`PYTHONPATH=tests python tests/runs/test_stored_reports.py` stores any new kind of report.
"""

import contextlib
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmeasure_keras import cli

from support import STORED, key_paths, softmax_outputs

SCORES = "--score-columns p_a..p_c"
COMMANDS = {
    "select-classes": f"select classes.csv {SCORES} --task classes",
    "select-floor": f"select labels.csv {SCORES} --min-recall 0.7 --average macro",
    "select-models": f"select labels.csv classes.csv labels.csv {SCORES} --average macro",
    "compare-classes": "compare classes.csv --task classes",
    "compare-floor": "compare labels.csv --label-columns 5..7 --min-recall 0.7 --average macro",
}


def report_of(command):
    y, p = softmax_outputs(np.random.default_rng(0), 300, k=3)
    scores = pd.DataFrame(p, columns=["p_a", "p_b", "p_c"])
    classes = pd.Series(np.array(list("abc"))[y], name="label")
    scores.join(classes).to_csv("classes.csv", index_label="id")
    scores.join(pd.get_dummies(classes, dtype=int)).to_csv("labels.csv", index_label="id")
    assert cli.main([*command.split(), "--out", "run", "--quiet"]) == 0
    return Path("run/report.json").read_text("utf-8")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_report_has_every_field_of_the_stored_one(name, few_epochs):
    stored = json.loads((STORED / f"{name}-report.json").read_text("utf-8"))
    current = json.loads(report_of(COMMANDS[name]))
    assert key_paths(stored) - key_paths(current) == set()


if __name__ == "__main__":
    for name, command in COMMANDS.items():
        if not (path := STORED / f"{name}-report.json").exists():
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                path.write_text(report_of(command), "utf-8")
