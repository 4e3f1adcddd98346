"""ResNet-18 (He et al. 2016), as for ImageNet but for its numbers of input channels and of classes."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import relu

_WIDTHS = (64, 64, 128, 256, 512)


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Block(nn.Module):
    """A block that widens also halves the grid. It starts as its shortcut alone, which trains faster."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first = _convolution(inputs, outputs, 3, stride)
        self.second = _convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)
        nn.init.zeros_(self.second.get_parameter("1.weight"))

    def forward(self, values: Tensor) -> Tensor:
        return relu(self.shortcut(values) + self.second(relu(self.first(values))))


class ResNet18(nn.Module):
    """`features` maps pictures (sample, channel, y, x) to 512 numbers, and `head` those to class scores."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        stages = [(_Block(inputs, width), _Block(width, width)) for inputs, width in pairwise(_WIDTHS)]
        self.features = nn.Sequential(
            _convolution(channels, _WIDTHS[0], 7, 2),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            *(block for stage in stages for block in stage),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        self.head = nn.Linear(_WIDTHS[-1], classes)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.head(self.features(pictures))
