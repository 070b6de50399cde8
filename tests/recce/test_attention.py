import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from callguard.recce.attention import GuidedAttention, compute_sampled_error


def generate_sizes(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(face=generate_sizes(20, 70), decoded=generate_sizes(8, 40), grid=generate_sizes(1, 19))
def test_the_sampled_error_equals_the_full_error_downsampled(face, decoded, grid):
    torch.manual_seed(0)
    faces, small = (torch.randn(2, 3, *size, dtype=torch.float64) for size in (face, decoded))
    error = (faces - interpolate(small, face, mode="bilinear", align_corners=True)).abs()
    expected = interpolate(error, grid, mode="bilinear", align_corners=True)
    torch.testing.assert_close(compute_sampled_error(faces, small, grid), expected)


def test_a_perfect_reconstruction_gives_a_mask_of_one_half():
    attention = GuidedAttention(6).eval()
    faces, features = torch.randn(2, 3, 32, 32), torch.randn(2, 6, 2, 2)
    torch.testing.assert_close(attention(faces, faces, faces, features), features + attention.h(features) / 2)
