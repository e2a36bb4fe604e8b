import os

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision.models.vgg import cfgs, make_layers
from toys import CPU, bars

from cgda.config.schema import Generator
from cgda.data.pools import CropSpec
from cgda.errors import CgdaError
from cgda.generators import GENERATORS, fit_generator, new_generator
from cgda.generators.fitted import FittedVAE
from cgda.generators.sampling import synthesise, synthesise_labelled
from cgda.training.backbones import BACKBONES, InMemoryOrder, Network, timm_backbone
from cgda.training.paper_weights import in_our_layout
from cgda.training.pretrained import pretrained_body
from cgda.training.updates import descend, make_optimiser


def spec(channels=1, size=32):
    return CropSpec(classes=("a", "b", "c"), channels=channels, size=size)


@pytest.mark.parametrize("name", [*BACKBONES, "wrn28_1", "wrn28_2", "resnet10t", "vit_tiny_patch16_224"])
@pytest.mark.parametrize(("channels", "size"), [(1, 32), (3, 96)])
def test_backbones_take_grey_and_colour_at_any_size(name, channels, size):
    with torch.device("meta"):
        assert Network(name, spec(channels, size))(torch.empty(2, channels, size, size)).shape == (2, 3)


def test_wrn_28_2_has_its_published_size():
    assert sum(weight.numel() for weight in Network("wrn28_2", spec(3)).parameters()) == pytest.approx(1.47e6, rel=0.01)


@pytest.mark.parametrize("name", ["resnet", "hf-hub:timm/resnet18.a1_in1k"])
def test_other_names_are_refused(name):
    with pytest.raises(CgdaError, match="is not a backbone"):
        Network(name, spec())


def test_colour_weights_from_a_file_are_adapted_to_grey(tmp_path):
    state = timm.create_model("resnet10t").state_dict()
    save_file(state, tmp_path / "w.safetensors")
    loaded = pretrained_body("resnet10t", str(tmp_path / "w.safetensors"), spec())
    torch.testing.assert_close(loaded["conv1.0.weight"], state["conv1.0.weight"].sum(1, keepdim=True))


def test_pretrained_vgg_features_are_torchvision_s():
    theirs, ours = make_layers(cfgs["D"], batch_norm=True).eval(), Network("vgg16_bn", spec(3)).body.eval()
    for name, tensor in theirs.state_dict().items():
        if tensor.dim() == 1 or name.endswith("weight"):
            torch.nn.init.kaiming_normal_(tensor) if tensor.dim() == 4 else tensor.uniform_(0.5, 1.5)
    state = theirs.state_dict(prefix="features.") | {"pre_logits.fc1.bias": torch.zeros(1)}
    ours.load_state_dict(in_our_layout("vgg16_bn", state, 32))
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(ours(images), theirs(images).flatten(1), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("size", "kernel"), [(32, 3), (96, 3), (128, 7)])
def test_pretrained_wide_resnet_fits_each_stem_and_keeps_its_filters_sums(size, kernel):
    with torch.device("meta"):
        state, ours = timm_backbone("wide_resnet50_2", 1, size).state_dict(), Network("wide_resnet50_2", spec(1, size))
    stem = state["conv1.weight"] = torch.rand(64, 1, 7, 7)
    ours.body.load_state_dict(in_our_layout("wide_resnet50_2", state, size), assign=True)
    assert ours.body.conv1.weight.shape[-1] == kernel
    torch.testing.assert_close(ours.body.conv1.weight.sum((2, 3)), stem.sum((2, 3)))


def test_a_weights_file_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Trap()}, tmp_path / "w.pt")
    with pytest.raises(CgdaError, match="does not hold plain weights"):
        pretrained_body("resnet10t", str(tmp_path / "w.pt"), spec())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize(("channels", "size"), [(1, 32), (3, 50), (3, 96)])
def test_generators_work_at_any_size_and_fewer_samples_are_a_prefix(kind, channels, size):
    pool, settings = bars(3, channels=channels, size=size), Generator(kind=kind, width=4, batch=4)
    model = new_generator(settings, pool.spec)
    fit_generator(model, pool, 2, settings, CPU)
    few, many = (synthesise(model, count, 0, CPU).images() for count in (5, 260))
    assert many.shape == (260, channels, size, size)
    assert np.array_equal(few, many[:5])


def is_lying(samples):
    images = samples.images()[:, 0].astype(float)
    return images.mean(2).std(1) > images.mean(1).std(1)


@pytest.mark.parametrize("kind", GENERATORS)
def test_samples_span_the_data_and_fine_tuning_moves_them_to_the_hard_set(kind):
    pool, settings, steps = bars(64), Generator(kind=kind, width=8, batch=16), 600 if kind == "dcgan" else 150
    model = new_generator(settings, pool.spec)
    fit_generator(model, pool, steps, settings, CPU)
    samples = synthesise(model, 200, 0, CPU)
    assert 0.25 < is_lying(samples).mean() < 0.75
    if isinstance(model, FittedVAE):
        labelled = synthesise_labelled(model, pool, 100, 0, CPU)
        assert labelled.labels.tolist() == [0] * 50 + [1] * 50
        assert np.mean(is_lying(labelled) == labelled.labels) > 0.95
    else:
        assert np.median(samples.images().max((1, 2, 3))) > 150  # the bars are at 190, on a ground of 80
    fit_generator(model, pool[pool.labels == 1], steps * 2 // 5, settings, CPU)
    assert is_lying(synthesise(model, 200, 0, CPU)).mean() > 0.95


def test_the_dcgan_learns_from_its_discriminator_alone_and_fine_tunes_only_part_of_it():
    settings = Generator(kind="dcgan", width=4, batch=4)
    model = new_generator(settings, bars(2).spec)
    fit_generator(model, bars(8), 3, settings, CPU)
    before = {name: parameter.clone() for name, parameter in model.named_parameters()}
    fit_generator(model, bars(8), 3, settings, CPU)
    still = {name for name, parameter in model.named_parameters() if torch.equal(parameter, before[name])}
    assert {name.rpartition(".0.")[0] for name in still if "discriminator" in name} == {"discriminator.first"}

    for layer in model.discriminator.later[1:]:  # its scores now say nothing, and its optimiser below cannot mend that
        torch.nn.init.zeros_(layer.weight)
    model.make_optimisers = lambda: [
        make_optimiser("adamw", {part: 1}) for part in (model.decoder, model.discriminator.first)
    ]
    before = [parameter.clone() for parameter in model.decoder.parameters()]
    fit_generator(model, bars(8), 3, settings, CPU)
    assert all(map(torch.equal, before, model.decoder.parameters()))


def test_convnext_computes_what_timm_does():
    ours, theirs = timm_backbone("convnext_atto", 1, 32), timm.create_model("convnext_atto", num_classes=0, in_chans=1)
    for name, parameter in ours.named_parameters():
        if name.endswith("gamma"):  # starts so small that the blocks would not show
            torch.nn.init.ones_(parameter)
    theirs.load_state_dict(ours.state_dict())
    images = torch.rand(2, 1, 32, 64)
    assert any(isinstance(layer, InMemoryOrder) for layer in ours.modules())
    torch.testing.assert_close(ours(images), theirs(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "moved"), [("sgd", 1), ("nesterov", 1.9)])
def test_nesterov_steps_ahead_by_its_momentum(name, moved):
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(layer.weight)
    descend(make_optimiser(name, {layer: 1}), layer.weight.sum(), torch.tensor(1.0))
    assert layer.weight.item() == pytest.approx(-moved)
