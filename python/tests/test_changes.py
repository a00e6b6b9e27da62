"""The function that answers is the one that was calibrated."""

import threading
import warnings

import numpy as np
import pytest
import torch
from conftest import HalfSpace, Then, answers_rightly, margins, quickly
from torch.nn.modules.module import register_module_forward_hook

import colep


def flip(module, inputs, output):
    return output.flip(1)


def fused_step(model):
    model.weight.grad = torch.ones(4)
    torch.optim.SGD(model.parameters(), lr=1, fused=True).step()


CHANGES = {
    "data": lambda model: model.weight.data.neg_(),
    "numpy": lambda model: model.weight.detach().numpy().fill(-0.5),
    "fused optimiser": fused_step,
    "hook": lambda model: model.register_forward_hook(flip),
    "attribute": lambda model: setattr(model, "slope", -20),
    "slight attribute": lambda model: setattr(model, "slope", 20.05),
    "forward": lambda model: setattr(model, "forward", lambda x: x[:, :2]),
    "mode": lambda model: model.train(),
    "type": lambda model: model.bfloat16(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_changed_module_changes_no_answer_and_does_not_load(half_space_run, change):
    model = HalfSpace()
    predictor = colep.load(half_space_run, model=model)
    change(model)
    with torch.autocast("cpu"):
        assert answers_rightly(predictor)
    with pytest.raises(colep.InputError, match="model"):
        colep.load(half_space_run, model=model)


def test_what_a_copy_shares_is_watched(half_space_run):
    sign = [1]
    module = colep.load(half_space_run, model=Then(lambda z: sign[0] * z))
    function = quickly(lambda x: sign[0] * x[:, :2] * [10, -10], *margins(100))
    with register_module_forward_hook(flip), pytest.raises(colep.InputError, match="changed"):
        answers_rightly(module)
    assert answers_rightly(module) and len(function.predict([[0.1] * 4])) == 1
    sign[0] = -1
    for predictor in (module, function):
        with pytest.raises(colep.InputError, match="has been changed"):
            answers_rightly(predictor)


def test_a_module_that_cannot_be_copied_has_its_weights_checked(half_space_run):
    model = HalfSpace()
    model.lock = threading.Lock()
    predictor = colep.load(half_space_run, model=model)
    assert answers_rightly(predictor)
    model.weight.data[0] += 1e-6
    with pytest.raises(colep.InputError, match="has been changed"):
        answers_rightly(predictor)


def test_a_change_during_calibration_is_not_recorded(tmp_path):
    calls = []

    def turns(logits):
        calls.append(len(logits))
        return -logits if sum(calls) > 2000 else logits

    with pytest.raises(colep.InputError, match="has been changed"):
        quickly(Then(turns), *margins(200), out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_quantised_weights_are_known(tmp_path):
    def quantised(weight):
        with warnings.catch_warnings(action="ignore"):
            layer = torch.ao.nn.quantized.Linear(4, 2)
            layer.set_weight_bias(torch.quantize_per_tensor(weight, 1e-3, 0, torch.qint8), None)
            layer.scale, layer.zero_point = 0.01, 128
            start = torch.ao.nn.quantized.Quantize(0.01, 64, torch.quint8)
            return torch.nn.Sequential(start, layer, torch.ao.nn.quantized.DeQuantize()).eval()

    weight = torch.tensor([[0.1] * 4, [-0.1] * 4])
    model = quantised(weight)
    predictor = quickly(model, *margins(200), out=tmp_path)
    model.load_state_dict(quantised(-weight).state_dict())
    assert not predictor.predict(np.full((1, 4), 0.3))[0, 1]
    weight[0, 0] += 1e-3
    with pytest.raises(colep.InputError, match="weights of model differ"):
        colep.load(tmp_path, model=quantised(weight))
    with pytest.raises(colep.InputError, match="pass that module as model"):
        colep.load(tmp_path)
    predictor.close()
    with pytest.raises(colep.Error, match="closed"):
        answers_rightly(predictor)


def test_functions_that_are_sure_of_the_probes_are_told_apart(tmp_path):
    def sure(bias):
        return lambda x: (HalfSpace()(torch.as_tensor(x)) / 20 + torch.tensor([bias, 0])).softmax(1)

    with warnings.catch_warnings(action="ignore"):
        quickly(sure(20), *margins(30), out=tmp_path)
        colep.load(tmp_path, model=sure(20))
    with pytest.raises(colep.InputError, match="differ"):
        colep.load(tmp_path, model=sure(25))
