"""Train on several machines. Run it on each: python multi_worker.py INDEX HOST:PORT HOST:PORT ...

Keras' `fit` fails under `MultiWorkerMirroredStrategy`, so this runs its `train_step` in a loop.
With no arguments, it trains on one device, and prints the same figures.
"""

import json
import os
import sys

import keras
import numpy as np
import tensorflow as tf

import fmeasure_keras as fk

strategy = tf.distribute.get_strategy()
if sys.argv[1:]:
    task = {"type": "worker", "index": int(sys.argv[1])}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": sys.argv[2:]}, "task": task})
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(320, 8)).astype("float32")
y = x[:, :3] + rng.normal(size=(320, 3)) > 1
batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(64)

with strategy.scope():
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(3, "sigmoid")])
    metrics = [fk.metrics.FBeta(), fk.metrics.BatchStatistics()]
    model.compile(keras.optimizers.SGD(0.5), fk.losses.AdaptiveBetaBCE(), metrics=metrics)


@tf.function
def step(batch: tuple[tf.Tensor, tf.Tensor]) -> None:
    strategy.run(model.train_step, (batch,))


for batch in strategy.experimental_distribute_dataset(batches):
    step(batch)

# Reading a metric sums over the workers, so each of them must do it.
logs = {"fbeta": metrics[0].result(), **metrics[1].result(), "kernel": model.get_weights()[0]}
print(json.dumps({name: np.array(value).tolist() for name, value in logs.items()}))
