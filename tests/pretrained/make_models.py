"""Writes the tiny random models in models/, and PyTorch's features for them and for ResNet-18.

It needs torch, transformers and timm. The tests need none of them.
"""

from pathlib import Path

import numpy as np
import timm
import torch
import transformers as hf

FOLDER = Path(__file__).parent / "models"
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BLOCKS = {"num_hidden_layers": 2, "hidden_size": 16, "num_attention_heads": 2, "patch_size": 4}


def images(size, mean, std):
    pixels = np.random.RandomState(0).randint(0, 256, (2, size, size, 3))
    return torch.tensor((pixels / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)


def saved(name, model):
    """No weight keeps a start of 0 or 1, at which reading the wrong one would go unseen."""
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor += (torch.rand_like(tensor) - (0 if key.endswith("_var") else 0.5)) * 0.4
    model.eval().save_pretrained(FOLDER / name)
    return model


torch.manual_seed(0)
torch.set_grad_enabled(False)
sizes = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]}
resnet = saved("resnet", hf.ResNetForImageClassification(hf.ResNetConfig(**sizes))).resnet
vit_config = hf.ViTConfig(**BLOCKS, intermediate_size=24, image_size=16)
vit = saved("vit", hf.ViTForImageClassification(vit_config)).vit
dinov2 = saved("dinov2", hf.Dinov2Model(hf.Dinov2Config(**BLOCKS, mlp_ratio=2, image_size=16)))
features = {}
for size in (12, 16, 28):
    features[f"resnet {size}"] = resnet(images(size, *IMAGENET)).pooler_output.flatten(1)
    tokens = vit(images(size, 0.5, 0.5), interpolate_pos_encoding=True).last_hidden_state
    features[f"vit {size}"] = tokens[:, 0]
    features[f"dinov2 {size}"] = dinov2(images(size, *IMAGENET)).pooler_output
resnet18 = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0)
features["resnet18 32"] = resnet18.eval()(images(32, *IMAGENET))
np.savez(FOLDER / "features.npz", **{name: found.numpy() for name, found in features.items()})
