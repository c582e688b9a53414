"""Trains, resumes or reprints one run."""

import contextlib

from ml_collections import ConfigDict

from mimo_jax import catalog, console
from mimo_jax.config import resolve
from mimo_jax.data.splits import Dataset
from mimo_jax.errors import Diverged, UsageError
from mimo_jax.run import build, evaluation, hosts, identity, messages, runtime
from mimo_jax.run.build import DataFacts
from mimo_jax.run.evaluation import Metrics
from mimo_jax.run.fit import fit
from mimo_jax.run.trained import Trained, parts
from mimo_jax.store.folder import NewerFormat, RunFolder


def train(config: ConfigDict, folder: RunFolder) -> Metrics | None:
    """The run's metrics; on a host other than the lead, None."""
    config = resolve(config)
    runtime.configure(config.deterministic)
    build.spread(config)  # Refuses a batch that the devices cannot share, before any download.
    if folder.has_checkpoint():
        identity.check_config(config, folder)
    dataset, data = _load(config)
    with runtime.explaining_memory(), contextlib.ExitStack() as stack:
        metrics, trained = None, False
        if hosts.is_lead():
            stack.enter_context(folder.claimed())
            metrics = _open(config, data, folder)
            trained = metrics is not None or folder.has_only_weights()
        if not hosts.from_lead(trained):
            try:
                for part, place in parts(config, folder):
                    if hosts.is_lead() and place is not folder:
                        _open(part, data, place)
                    fit(part, dataset, data, place)
            except Diverged as error:
                if hosts.is_lead():
                    folder.write("run.json", folder.record() | {"diverged_at": error.step})
                raise
        if hosts.is_lead() and metrics is None:
            metrics = evaluation.score(Trained(folder), dataset)
        return metrics


def _load(config: ConfigDict) -> tuple[Dataset, DataFacts]:
    """Says what is to come before anything slow, a download above all."""
    messages.announce_devices(config)
    source = catalog.DATASETS[config.data.name].source(config)
    if expected := DataFacts.expected(config) if source.needs_download() else None:
        messages.announce_plan(config, expected)
    dataset = build.dataset(config)
    source.describe(dataset)
    data = DataFacts.of(config, dataset)
    if not expected:
        messages.announce_plan(config, data)
    return dataset, data


def _open(config: ConfigDict, data: DataFacts, folder: RunFolder) -> Metrics | None:
    """Readies the folder for this run. Returns the stored metrics if they are all that is asked."""
    console.say(f"Folder: {folder}")
    if not folder.has_checkpoint():
        try:  # Results outlive checkpoints that a user deleted.
            identity.check_config(config, folder)
            if metrics := _finished(config, data, folder):
                return metrics
        except NewerFormat:
            raise
        except UsageError:
            pass  # Whatever else is here has no checkpoint, and so does not block.
        folder.begin(config.to_dict(), {"data": data._asdict(), "starts": [runtime.provenance()]})
        return None
    identity.check_config(config, folder)
    if metrics := _finished(config, data, folder):
        return metrics
    if (folder.metrics() or {}).get("step", 0) >= build.last_step(config, data):
        folder.drop_metrics()  # They are of other test images or another coverage.
    record = folder.record()
    record.pop("diverged_at", None)
    starts = [record["starts"][0], *record["starts"][1:][-98:], runtime.provenance()]
    folder.write("run.json", record | {"data": data._asdict(), "starts": starts})
    folder.write_config(config.to_dict())
    return None


def _finished(config: ConfigDict, data: DataFacts, folder: RunFolder) -> Metrics | None:
    identity.check_data(data, folder)
    metrics = folder.metrics()
    stored = DataFacts.from_json(folder.record()["data"])
    same_images = (stored.test_digest, stored.val_digest) == (data.test_digest, data.val_digest)
    coverage = (metrics or {}).get("calibration", {}).get("coverage", config.calibration.coverage)
    same_scoring = same_images and coverage == config.calibration.coverage
    if metrics and same_scoring and metrics["step"] >= build.last_step(config, data):
        console.say(f"Already trained to step {metrics['step']:,}; these are the stored scores.")
        return metrics
    return None
