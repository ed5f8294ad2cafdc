"""Models that fail. A comment at the end of a line names it, so that tests need no line numbers."""

from pathlib import Path

import torch
from torch import nn


def line(mark):
    lines = Path(__file__).read_text().splitlines()
    (number,) = (number for number, text in enumerate(lines, 1) if text.endswith(f"# {mark}"))
    return f"{__file__}:{number}"


@torch.library.custom_op("failing::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(lambda x: torch.empty_like(x))


class ThroughNumpy(nn.Module):
    def forward(self, x):
        y = torch.from_numpy(x.numpy())  # numpy
        return y + x


class Branch(nn.Module):
    def forward(self, x):
        if x.sum() > 0:  # branch
            x = x + 1
        return x * 2


class FixedBatch(nn.Module):
    def forward(self, x):
        x = x.relu()
        return x.reshape(8, 2, 4)  # reshape


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 4)

    def forward(self, x):
        x = x.tanh()
        return self.lstm(x)[0]  # lstm


class Gain(nn.Module):
    def forward(self, x, gain):
        return x * gain.item()  # item


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.up = nn.Embedding(9, 8), nn.Linear(8, 8)

    def forward(self, tokens):
        shifted = tokens + 1  # shift
        found = self.table(shifted)  # lookup
        return self.up(found)


class NotCore(nn.Module):
    def forward(self, x):
        a = x.cummax(0)[0]  # cummax
        b = x.erfinv()  # erfinv
        c = x.kthvalue(1)[0]  # kthvalue
        return a + b + c


class Normalized(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(8)

    def forward(self, x):
        return self.norm(x)  # norm


class Custom(nn.Module):
    def forward(self, x):
        return twice(x)  # custom


class Sorted(nn.Module):
    def forward(self, x):
        ordered = x.sort()[0]  # sorted
        return torch.bucketize(x, ordered[0])  # bucketize


class OnlySorted(nn.Module):
    def forward(self, x):
        return x.sort()[0][0]  # only sorted


class Volume(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv3d(1, 2, 1)

    def forward(self, x):
        x = x.relu()
        return self.conv(x)  # conv3d


class SevenDimensions(nn.Module):
    def forward(self, x):
        x = x.erf()
        return x.sigmoid()  # seven


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(8, 8)
        self.register_buffer("last", torch.zeros(8, 8))

    def forward(self, x):
        self.last.copy_(self.up(x))  # remember
        return self.last + 1


class Five(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.conv = nn.Dropout(), nn.Conv3d(1, 1, 1)

    def forward(self, x):
        x = self.drop(x)  # five dropout
        if x.sum() > -100:  # five branch
            x = x + 1
        x = x.cummax(0)[0]  # five cummax
        x = x.sort()[0]  # five sort
        return self.conv(x.view(1, 1, 4, 4, 4))  # five conv


def five():
    return Five(), (torch.rand(8, 8),)
