"""The sky head: its file, its edges, its training, and what the bundled one finds."""

import shutil
from argparse import Namespace
from dataclasses import replace

import cv2
import numpy as np
import pytest

from omega_core.errors import OmegaError
from omega_core.geometry.camera import Pinhole
from omega_core.network import Network, sky
from omega_core.network.model.catalogue import find
from omega_core.settings import Settings
from tests.conftest import shared
from training.rendering import paths, places, sequence
from training.sky import train


@pytest.fixture(scope="module")
def network():
    return Network(Settings(backend="torch", device="cpu"))


def grey(image):
    return np.dstack([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)] * 3)


@pytest.mark.parametrize("weather", ["clear", "overcast", "blown out", "grey"])
def test_sky_is_found_over_a_street(network, weather):
    pose = paths.looking(np.array([[0, 0, 1.5]]), paths.heading(np.array([0.2])))
    (picture,) = sequence.film(places.street(np.random.default_rng(3)), Pinhole(256, 192, 200.0, 200.0), pose)
    truth, image = np.isinf(picture.depth), picture.image.copy()
    image[truth] = {"overcast": 190, "blown out": 255}.get(weather, image[truth])
    found = network.predict_images([grey(image) if weather == "grey" else image], depth=True).sky
    assert found[truth].mean() > 0.99
    assert found[~truth].mean() < 0.04


def test_a_room_has_no_sky_even_overexposed_or_grey(network, clip):
    for frame in clip[::60]:
        image = cv2.resize(frame.image, (256, 192), interpolation=cv2.INTER_AREA)
        for seen in (image, grey(image), cv2.convertScaleAbs(image, alpha=1.6)):
            found = network.predict_images([seen], depth=True).sky
            assert (found.shape, found.dtype, found.any()) == ((192, 256), bool, False)
    assert network.predict_images([image]).sky is None


def test_the_mask_follows_an_edge_that_lies_inside_a_cell():
    rows, columns = np.mgrid[:64, :64]
    truth = rows < 21 + 0.3 * columns
    image = np.where(truth[..., None], 230, [90, 90, 90]).astype(np.uint8)
    cells = cv2.blur(cv2.resize(np.float32(truth), (16, 16), interpolation=cv2.INTER_AREA), (3, 3))
    np.testing.assert_array_equal(sky.follow_edges(cells, image) > 0.35, truth)


def test_a_head_belongs_to_one_model_and_changes_no_fingerprint(tiny, tmp_path):
    source, image = find(shutil.copy(tiny["causal"], tmp_path)), np.zeros((64, 96, 3), np.uint8)
    settings = Settings(model=source.path, backend="torch")
    bare = Network(settings)
    assert bare.predict_images([image], depth=True).sky is None
    everywhere = sky.SkyHead(*map(np.ones, [(32, 2), (32, 2), 2, (2, 16), 16]), thresholds=np.array([0.5, 0.5]))
    path = everywhere.save(source)
    assert Network(settings).predict_images([image], depth=True).sky.all()
    assert Network(settings).fingerprint == bare.fingerprint
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    with pytest.raises(OmegaError, match="does not match its checksum"):
        Network(settings)
    replace(everywhere, local=np.ones((31, 2))).save(source)
    with pytest.raises(OmegaError, match="does not fit"):
        Network(settings)
    shutil.copy(sky.beside(find()), path)
    with pytest.raises(OmegaError, match="trained on other weights"):
        Network(settings)


@pytest.mark.slow
def test_training_leaves_a_head_beside_its_model(tmp_path, capsys):
    model = shutil.copy(find().path, tmp_path)
    args = Namespace(model=model, data=shared("data/training.npz"), pictures=50, steps=60)
    (mine := sky.beside(find(model))).write_text("someone's own")
    with pytest.raises(OmegaError):
        train.run(args)
    assert mine.read_text() == "someone's own"
    mine.unlink()
    train.run(args)
    assert "held-out pictures" in capsys.readouterr().out
    assert 0 < sky.load(find(model)).thresholds[0] < 1
