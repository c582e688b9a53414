"""Cut-MixMo on digits in a plain Flax loop: python examples/own_loop.py [EPOCHS]"""

import sys
from typing import Any

import jax
import numpy as np
import optax
from sklearn.datasets import load_digits

import mimo_jax

digits = load_digits()
pixels = np.round(digits.images[..., None] * 255 / 16).astype(np.uint8)
images, test_images = np.split(pixels, [1500])
labels, test_labels = np.split(digits.target, [1500])

epochs = {"train.epochs": int(sys.argv[1]) if sys.argv[1:] else 10}
network, build_batch, loss, steps = mimo_jax.pieces("digits_cut_mixmo", images, labels, epochs)
optimizer = optax.adamw(optax.cosine_decay_schedule(1e-2, steps))


@jax.jit
def train_step(params: Any, stats: Any, moments: Any, batch: Any) -> tuple[Any, Any, Any]:
    def forward(params: Any) -> tuple[jax.Array, Any]:
        inputs = batch.pixels, batch.masks, batch.keys
        logits, new_stats = network.apply({"params": params, **stats}, *inputs, mutable=[*stats])
        return loss(logits, batch), new_stats

    gradients, stats = jax.grad(forward, has_aux=True)(params)
    updates, moments = optimizer.update(gradients, moments, params)
    return optax.apply_updates(params, updates), stats, moments


init_key, batch_key = jax.random.split(jax.random.key(0))
stats = jax.jit(network.init, static_argnames="method")(init_key, images[:1], method="predict")
params = stats.pop("params")
moments = optimizer.init(params)
for step in range(steps):
    batch = build_batch(batch_key, step, images, labels)
    params, stats, moments = train_step(params, stats, moments, batch)

predict = jax.jit(network.apply, static_argnames="method")
member_logits = predict({"params": params, **stats}, test_images, method="predict")
probs = mimo_jax.metrics.mean_probs(member_logits)
print(f"Accuracy {mimo_jax.metrics.accuracy(probs, test_labels):.1%}")
print(f"ECE {mimo_jax.metrics.ece(probs, test_labels):.3f}")
