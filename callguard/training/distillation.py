"""Knowledge distillation: a student matches a trained teacher's logits and features on the same augmented faces."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from callguard.faces.crop import CropSpec
from callguard.inference.model import Model
from callguard.recce.checkpoint import load_network
from callguard.recce.network import Output
from callguard.training.data.image_ops import resize_images

TEMPERATURE = 2.0


class Teacher:
    """A frozen model that scores the student's crops, reframed to its own crop."""

    def __init__(self, model: Model, student_crop: CropSpec, device: torch.device) -> None:
        self.network = load_network(model).to(device).eval().requires_grad_(False)
        self._size_px = model.card.crop.size_px
        self._padding_px = round(student_crop.size_px * (model.card.crop.margin / student_crop.margin - 1) / 2)

    def predict(self, faces: Tensor) -> Output:
        """Return the teacher's output for the student's `faces`."""
        padded = functional.pad(faces, [self._padding_px] * 4, mode="replicate")
        with torch.autocast(faces.device.type, torch.bfloat16, enabled=faces.is_cuda):
            output: Output = self.network(resize_images(padded, self._size_px))
        return output


def compute_logit_loss(student_logit: Tensor, teacher_logit: Tensor) -> Tensor:
    """Return the cross-entropy of `student_logit` against `teacher_logit`, both softened by `TEMPERATURE`."""
    target = (teacher_logit.float() / TEMPERATURE).sigmoid()
    return TEMPERATURE**2 * functional.binary_cross_entropy_with_logits(student_logit.float() / TEMPERATURE, target)


class FeatureLoss(nn.Module):
    """The cosine distance between a learnt projection of the student's embedding and the teacher's embedding."""

    def __init__(self, student_channels: int, teacher_channels: int) -> None:
        super().__init__()
        self.projection = nn.Linear(student_channels, teacher_channels)

    def forward(self, student_embedding: Tensor, teacher_embedding: Tensor) -> Tensor:
        centred = teacher_embedding.float() - teacher_embedding.float().mean(dim=0)
        return 1 - functional.cosine_similarity(self.projection(student_embedding.float()), centred).mean()
