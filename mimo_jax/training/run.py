"""Readies a run's folder, and trains each of its networks."""

from mimo_jax.config import schema
from mimo_jax.config.spec import RunSpec
from mimo_jax.data.facts import DataFacts
from mimo_jax.data.splits import Dataset
from mimo_jax.errors import Diverged
from mimo_jax.store.folder import RunFolder
from mimo_jax.store.status import Status, refuse_another_run, status
from mimo_jax.training import hosts
from mimo_jax.training.fit import fit
from mimo_jax.training.provenance import provenance


def train(spec: RunSpec, dataset: Dataset, data: DataFacts, folder: RunFolder) -> None:
    """Every host calls this, and the lead must hold the folder's claim."""
    is_trained = hosts.is_lead() and (_open(spec, data, folder) or folder.has_only_weights())
    if hosts.from_lead(is_trained):
        return
    try:
        for single, place in zip(
            spec.single_networks(), spec.checkpoint_folders(folder), strict=True
        ):
            if hosts.is_lead() and place is not folder:
                _open(single, data, place)
            fit(single, dataset, data, place)
    except Diverged as error:
        if hosts.is_lead():
            folder.update_record(diverged_at=error.step)
        raise


def _open(spec: RunSpec, data: DataFacts, folder: RunFolder) -> bool:
    """Records this start. Returns whether the run is done already."""
    refuse_another_run(folder, spec.request, data)
    config = schema.nested(spec.values)
    record = {
        "data": data._asdict(),
        "plugins": dict(spec.plugins),
        "plugin_defaults": spec.plugin_defaults,
    }
    if status(folder, spec.request, data) is Status.DONE:
        folder.update_record(**record)  # With its new fingerprint, the data need not be read again.
        return True
    if not folder.has_checkpoint():
        folder.begin(config, record | {"starts": [provenance()]})
        return False
    if not data.scores_like(folder.data()):
        folder.drop_metrics()
    first, *later = folder.record()["starts"]
    folder.update_record(**record, starts=[first, *later[-98:], provenance()], diverged_at=None)
    folder.write_config(config)
    return False
