"""Gradients through the shipped networks, as tangermeme takes them."""

import numpy as np
import pytest
from helpers import CTCF_SITE, planted

import scanner
from scanner.core.bases import encode
from scanner.engines.base import create_engine, fill_slots

torch = pytest.importorskip("torch")
pytest.importorskip("tangermeme")

from tangermeme.deep_lift_shap import deep_lift_shap, integrated_gradients_op  # noqa: E402
from tangermeme.predict import predict  # noqa: E402
from tangermeme.utils import one_hot_encode  # noqa: E402


@pytest.mark.filterwarnings("ignore:Convergence deltas")
@pytest.mark.parametrize("network", ["dssca", "atlas"])
def test_attributions_add_up_and_lie_on_the_site(network):
    torch.set_num_threads(1)
    module = scanner.torch_module("CTCF", network)
    middle = module.length // 2
    bases = [planted(module.length, sites, seed=5) for sites in ({middle: CTCF_SITE}, {})]
    bases[1] = bases[1][::-1]
    windows = torch.stack([*map(one_hot_encode, bases)]).float()
    logits = predict(module, windows, device="cpu")[:, 0]
    engine = create_engine("auto", scanner.load_model("CTCF", network))
    codes, starts, _ = fill_slots([encode(bases[0]).tobytes()], engine.step)
    assert logits[0].item() == pytest.approx(
        engine.base_logits(codes)[starts[0] + middle], abs=1e-3
    )

    rule = {type(module): integrated_gradients_op(64)}
    options = {"references": windows[None, 1:], "device": "cpu"}
    shares = deep_lift_shap(module, windows[:1], additional_nonlinear_ops=rule, **options)[0].sum(0)
    assert shares.sum().item() == pytest.approx((logits[0] - logits[1]).item(), rel=0.05)
    assert (abs(shares.argsort(descending=True)[:5] - middle) <= 9).all()


def test_a_gradient_is_the_slope_and_the_archive_passes_it_too(tmp_path):
    window = one_hot_encode(planted(101, {50: CTCF_SITE}))[None].float().requires_grad_()
    module = scanner.torch_module("CTCF")
    archive = torch.jit.load(scanner.export_torchscript("CTCF", tmp_path / "x.pt"))
    ours, theirs = (torch.autograd.grad(it(window).sum(), window)[0] for it in (module, archive))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    nudge = torch.zeros_like(window)
    nudge[0, :, 49] = 0.004 * (torch.eye(4)[3] - window[0, :, 49].detach())
    slope = (module(window + nudge) - module(window)).item()
    assert slope == pytest.approx((ours * nudge).sum().item(), rel=0.1)
