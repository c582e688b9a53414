import pytest

from experiments.speed import agreement
from experiments.speed.cases import Case

pytest.importorskip("torch", reason="PyTorch is the optional `benchmark` extra")


@pytest.mark.parametrize("case", [Case("wrn", 10, 1, 8), Case("preact_resnet", 10, 1, 4, "base")])
def test_pytorch_finds_the_same_loss_and_gradients(case):
    errors = agreement.with_peer(case._replace(images=16))
    assert errors["loss"] < 1e-6 and errors["gradients"] < 1e-3
