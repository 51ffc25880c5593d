import pytest
import torch
from helpers import noise, noise_data
from torch.testing import assert_close
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import rotate

import capslib
from capslib.datasets import affine, affnist, rotated


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 9, 14)])
def test_rotation_equals_torchvisions(shape):
    images = noise(2, shape).images / 255
    expected = rotate(images, 25, InterpolationMode.BILINEAR)
    assert_close(affine(images, 25), expected, atol=1e-4, rtol=0)


def test_exact_maps_stay_exact():
    images = noise(2, (3, 6, 6)).images
    assert torch.equal(affine(images), images)
    assert torch.equal(affine(images, torch.tensor([0, 90]))[1], images[1].rot90(1, (1, 2)))
    assert torch.equal(affine(images, scale_x=-1), images.flip(3))
    assert torch.equal(affine(images, shift_x=2, shift_y=-1, size=(8, 10))[..., :6, 4:], images)


def test_a_point_goes_where_the_map_says():
    image = torch.zeros(1, 1, 41, 41)
    image[0, 0, 20, 26] = 1  # 6 to the right of the centre; a quarter turn puts it 6 above
    moved = affine(image, rotation=90, shear=0.5, scale_x=2, scale_y=1.5, shift_x=1)
    assert divmod(int(moved.argmax()), 41) == (20 - 9, 20 - 6 + 1)


def test_rotated_keeps_its_angles_and_follows_its_seed():
    data = noise_data((3, 10, 12), count=40)
    turned = rotated(data, (30, 60))
    angles = turned.train.meta["rotation"]
    assert 30 <= angles.min() < 35 < 55 < angles.max() <= 60
    assert torch.equal(turned.train.images, affine(data.train.images, angles))
    assert torch.equal(turned.test.images, rotated(data, (30, 60)).test.images)
    assert not torch.equal(turned.test.images, rotated(data, (30, 60), seed=1).test.images)
    assert rotated(data.val, 15).meta["rotation"].tolist() == [15, 15]


def test_affnist_keeps_the_ink_on_the_canvas():
    split = capslib.load_dataset("mnist-sample").val
    placed, mapped, ink = affnist(split, distort=False), affnist(split), split.images.sum((1, 2, 3))
    assert placed.images.shape[1:] == mapped.images.shape[1:] == (1, 40, 40)
    assert torch.equal(placed.images.sum((1, 2, 3)), ink)
    assert placed.meta["shift_x"].unique().tolist() == list(range(-6, 7))
    area = mapped.meta["scale_x"] * mapped.meta["scale_y"]
    assert_close(mapped.images.sum((1, 2, 3)) / area, ink.float(), rtol=0.05, atol=0)
    assert 19 < mapped.meta["rotation"].abs().max() <= 20


def test_bad_views_are_named():
    with pytest.raises(TypeError, match="use affine"):
        rotated(noise(1).images, 10)
    with pytest.raises(ValueError, match="no scale of 0"):
        affine(noise(1).images, scale_x=0)
