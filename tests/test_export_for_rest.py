"""A SavedModel under the rules of TF Serving's REST API, which itself is not run."""

import base64
import io
import json
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import fmeasure_keras as fk

from support import ON_TENSORFLOW, REPOSITORY

pytestmark = [pytest.mark.backend, pytest.mark.smoke]

MANUAL = (REPOSITORY / "docs/deployment.md").read_text("utf-8")
NAMES = ["red", "green", "café"]


def respond(base_path, request):
    """Answer a request by rows as TF Serving does: by feeding a session of the newest version."""
    version = max(Path(base_path).iterdir(), key=lambda path: int(path.name))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(version))
        signature = graph.signature_def[request.get("signature_name", "serving_default")]
        # A plain list of instances needs exactly one input.
        (feed,) = signature.inputs.values()
        rows = [
            base64.b64decode(row["b64"]) if isinstance(row, dict) else row
            for row in request["instances"]
        ]
        fetches = {key: output.name for key, output in signature.outputs.items()}
        outputs = session.run(fetches, {feed.name: rows})
    assert {len(value) for value in outputs.values()} == {len(rows)}
    answer = [{key: x[row].tolist() for key, x in outputs.items()} for row in range(len(rows))]
    if len(outputs) == 1:
        # The server names outputs only if there are several.
        answer = [value for row in answer for value in row.values()]
    return json.loads(json.dumps(answer, default=bytes.decode))


def test_the_manuals_requests_are_answered(tmp_path):
    stack = [keras.layers.Rescaling(1 / 255), keras.layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((8, 8, 3)), *stack])
    predictor = fk.with_decoder(model, fk.layers.LFPDecoder(), label_names=NAMES)
    fk.export_saved_model(predictor, tmp_path / "tagger/1")
    Image.new("RGB", (5, 5), "magenta").save(file := io.BytesIO(), "PNG")
    encoded = base64.b64encode(file.getvalue()).decode()

    bodies = re.findall(r"^```json\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)
    image, names = (json.loads(body.replace("BASE64", encoded)) for body in bodies)
    (answer,) = respond(tmp_path / "tagger", image)
    assert (answer["labels"], answer["label_names"]) == ([1, 0, 1], ["red", "café"])
    assert respond(tmp_path / "tagger", names) == [NAMES]


def test_a_table_model_gives_both_lists_and_says_if_it_needs_xla(tmp_path, capsys):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Identity()])
    lists = {"label_names": NAMES, "feature_names": ["a", "b", "c"]}
    fk.export_saved_model(fk.with_decoder(model, fk.layers.LFPDecoder(), **lists), tmp_path / "1")
    assert respond(tmp_path, {"signature_name": "names", "instances": ["", ""]}) == [lists] * 2
    (answer,) = respond(tmp_path, {"instances": [[0.9, 0.1, 0.8]]})
    np.testing.assert_array_equal(answer["labels"], [1, 0, 1])

    (saved,) = SavedModel.FromString((tmp_path / "1/saved_model.pb").read_bytes()).meta_graphs
    released = {"serve", "serving_default", "label_names", "feature_names"}
    assert released <= set(saved.signature_def)
    nodes = [node for body in saved.graph_def.library.function for node in body.node_def]
    xla = [node for node in nodes if node.op.startswith("Xla") or "_XlaMustCompile" in node.attr]
    flags = {"--xla_cpu_compilation_enabled=true", "--xla_gpu_compilation_enabled=true"}
    is_said = flags <= set(re.findall(r"--\w+=true", capsys.readouterr().err))
    assert bool(xla) == is_said == (not ON_TENSORFLOW)
    for node in xla:
        assert node.attr["platforms"].list.s == [b"CPU", b"CUDA"]
