"""The training loop. It queues a stretch of steps, and waits for the device only after it."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
from jaxtyping import PRNGKeyArray

from mimo_jax.core.batch import Feed, epoch_order
from mimo_jax.core.step import Learner, State, Tally
from mimo_jax.data.splits import Split
from mimo_jax.errors import Diverged
from mimo_jax.run import hosts
from mimo_jax.run.signals import Signals


class Stretch(NamedTuple):
    step: int
    state: State  # The next stretch takes over its buffers.
    loss: float
    accuracy: float
    rows_per_second: float
    signal: int  # One that any host has received, or 0.


def stretches(
    learner: Learner,
    state: State,
    train: Split,
    key: PRNGKeyArray,
    *,
    last_step: int,
    pause_every: Sequence[int],
    seconds: float,
    signals: Signals,
    after_epoch: Callable[[State], State] | None = None,
) -> Iterator[Stretch]:
    """Trains in stretches of about `seconds`, which end at each multiple of `pause_every` too.

    Their lengths decide only when the host looks; they change nothing that is computed.
    """
    replicate, take_step = learner.spread.replicate, learner.compiled_step()
    steps_per_epoch = learner.batching.steps_per_epoch(train.size)
    step, length, epoch = int(state.step), 1, 0
    state, empty = replicate((state, jax.device_get(Tally.empty())))
    feed = replicate(Feed.first_epoch(key, *train))
    pause_every = [*pause_every, *[steps_per_epoch] * bool(after_epoch)]
    while step < last_step:
        pauses = [(step // every + 1) * every for every in pause_every]
        start, end = step, min(step + length, last_step, *pauses)
        began, tally = time.perf_counter(), empty
        for step in range(start, end):
            if epoch != step // steps_per_epoch:
                epoch = step // steps_per_epoch
                feed = feed._replace(order=replicate(epoch_order(key, epoch, train.size)))
            state, tally = take_step(state, tally, feed)
        signals.listen()  # Not while the first step compiles, when there is nothing to save.
        step, tally = end, jax.device_get(tally)
        rate = (end - start) / (time.perf_counter() - began)
        if tally.finite.total < tally.finite.count:
            raise Diverged(start + int(tally.finite.total) + 1)
        if after_epoch and step % steps_per_epoch == 0:
            state = after_epoch(state)
        lengths, received = hosts.gather(min(2 * length, int(seconds * rate)), signals.received)
        length = max(1, int(lengths.min()))
        loss, accuracy = float(tally.loss.compute()), float(tally.accuracy.compute())
        rows = rate * learner.batching.rows
        yield Stretch(step, state, loss, accuracy, rows, int(received.max()))
