"""Prints what `test_spread.py` checks. JAX fixes its devices at start, hence a process apart."""

import dataclasses
import json
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mimo_jax.config import files, resolve
from mimo_jax.core.batch import Feed, epoch_order
from mimo_jax.core.spread import PmapSpread, Spread
from mimo_jax.core.step import Tally
from mimo_jax.run import build, runtime
from tests.support import TINY

runtime.configure()
overrides = dict(flag.removeprefix("--config.").split("=") for flag in TINY[1:])
config = resolve(files.overridden(files.load("digits_cut_mixmo_cutmix"), overrides))
dataset, key = build.dataset(config), build.root_key(0)
data = build.DataFacts.of(config, dataset)
learner = build.learner(config, data)
feed = Feed(key, *dataset.train, epoch_order(key, 0, 320))
start = jax.device_get(jax.jit(learner.init, static_argnums=1)(key, data.shape))


def train(spread, steps):
    step = dataclasses.replace(learner, spread=spread).compiled_step()
    state, empty, placed = spread.replicate((start, jax.device_get(Tally.empty()), feed))
    losses = []
    for _ in range(steps):
        state, tally = step(state, empty, placed)
        losses.append(float(tally.loss.total))
    return state, losses, lambda: step.lower(state, empty, placed).compile().as_text()


def flat(state):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(state.weights)])


def batch(spread):
    build_batch = spread.compile(lambda feed: learner.batching(feed, 3, (), spread.split_rows)[:3])
    return jax.device_get(build_batch(spread.replicate(feed)))


def batch_statistics(spread):
    norm, values = nn.BatchNorm(False, momentum=0.0), jnp.array([[0.0], [0.0], [2.0], [2.0]])
    variables = norm.init(key, values)
    apply = spread.compile(lambda x: norm.apply(variables, spread.split_rows(x), mutable=True)[1])
    return [float(apply(values)["batch_stats"][name][0]) for name in ("mean", "var")]


one, eight = Spread(jax.devices()[:1]), Spread(jax.devices())
alone, _, _ = train(one, 1)
shared, _, program = train(eight, 1)
mapped, losses, _ = train(PmapSpread(jax.devices()), 38)
text = program()
copies = [shard.data for shard in jax.tree.leaves(mapped.batch_stats)[-1].addressable_shards]
found = {
    "step_size": float(np.abs(flat(alone) - flat(start)).max()),
    "step_error": float(np.abs(flat(alone) - flat(shared)).max()),
    "batch_error": float(
        max(np.abs(a - b).max() for a, b in zip(batch(one), batch(eight), strict=True))
    ),
    "feature_map_rows": sorted(set(re.findall(r"f32\[(\d+),8,8,16\]", text))),
    "gathered": re.findall(r"= (\S+) (?:all-gather|all-to-all|collective-permute)[\w-]*\(", text),
    "batch_statistics": batch_statistics(Spread(jax.devices()[:2])),
    "pmap_losses": losses,
    "pmap_drift": float(np.ptp(jax.device_get(copies), axis=0).max()),
}
print(json.dumps(found))
