"""Recurrent models of other libraries, with random weights. `make test-libraries` runs these."""

import pytest
import rnnvm
import torch
import transformers
from ncps.torch import LTC, CfC
from ncps.wirings import AutoNCP

SMALL = {"vocab_size": 32, "hidden_size": 16, "num_hidden_layers": 2}
LANGUAGE_MODELS = {
    "mamba": lambda: transformers.MambaConfig(**SMALL, state_size=4),
    "mamba2": lambda: transformers.Mamba2Config(
        **SMALL, state_size=4, num_heads=4, head_dim=8, n_groups=1, chunk_size=4
    ),
    "rwkv": lambda: transformers.RwkvConfig(**SMALL),
}
LIQUID_NETWORKS = {
    "cfc": lambda: CfC(8, 12),
    "cfc_wired": lambda: CfC(8, AutoNCP(12, 3)),
    "cfc_mixed_memory": lambda: CfC(8, 12, mixed_memory=True),
    "ltc": lambda: LTC(8, AutoNCP(12, 3)),
}
SIZES = [(1, 1), (2, 3), (3, 23), (1, 50)]


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        return self.model(tokens, use_cache=False).logits


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_transformers(name):
    module = Logits(transformers.AutoModelForCausalLM.from_config(LANGUAGE_MODELS[name]()))
    context = rnnvm.compile(module.eval(), torch.randint(32, (2, 7)), inputs="B,T:i64").context()
    for size in SIZES:
        tokens = torch.randint(32, size)
        with torch.no_grad():
            torch.testing.assert_close(context(tokens), module(tokens), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", LIQUID_NETWORKS)
def test_ncps(name):
    module = LIQUID_NETWORKS[name]()
    context = rnnvm.compile(module.eval(), torch.randn(2, 7, 8), inputs="B,T,8").context()
    for size in SIZES:
        x = torch.randn(*size, 8)
        with torch.no_grad():
            torch.testing.assert_close(context(x)[0], module(x)[0], rtol=1e-4, atol=1e-5)
