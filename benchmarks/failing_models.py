"""Models that fail under ExecuTorch. The line to blame ends in a comment with the right cause.

`DEVELOPMENT` may be used to improve `check`. `HELD_OUT` was written after the code, and is only reported.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

torch.manual_seed(0)
MATRIX, IMAGE, VOLUME = torch.rand(8, 8) + 0.1, torch.rand(1, 4, 8, 8), torch.rand(1, 2, 4, 4, 4)
TOKENS, LARGE_TOKENS, SEQUENCE = torch.tensor([1, 2, 3]), torch.tensor([1, 2, 70]), torch.rand(2, 6, 8)
DYNAMIC = {"dynamic_shapes": ({0: Dim("n", max=32)},)}
DYNAMIC_LENGTH = {"dynamic_shapes": ({1: Dim("length", max=32)},)}


@dataclass
class Case:
    forward: Callable
    runs: list
    layers: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)

    def model(self):
        # Export records the lines of functions that are called `forward`, and of no others.
        self.forward.__code__ = self.forward.__code__.replace(co_name="forward")
        module = type(self.forward.__name__, (nn.Module,), {"forward": self.forward})()
        for name, layer in self.layers.items():
            setattr(module, name, layer)
        return module.eval()


DEVELOPMENT, HELD_OUT = [], []


def case(half, *runs, options=None, **layers):
    return lambda forward: half.append(Case(forward, [(each,) for each in runs], layers, options or {}))


def encoder():
    return nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)


@torch.library.custom_op("benchmark::rotate", mutates_args=())
def rotate(x: torch.Tensor) -> torch.Tensor:
    return x.flip(-1)


rotate.register_fake(lambda x: torch.empty_like(x))


@case(DEVELOPMENT, VOLUME, stem=nn.Conv3d(2, 4, 3), head=nn.Linear(4, 2))
def video_net(self, x):
    x = x * 2 - 1
    x = self.stem(x)  # unsupported
    return self.head(x.relu().mean((2, 3, 4)))


@case(DEVELOPMENT, TOKENS, LARGE_TOKENS, table=nn.Embedding(50, 8), block=encoder())
def text_encoder(self, x):
    x = self.table(x)  # input
    return self.block(x[None])


@case(DEVELOPMENT, SEQUENCE, options=DYNAMIC_LENGTH, up=nn.Linear(8, 8), lstm=nn.LSTM(8, 4, batch_first=True))
def speech_lstm(self, x):
    x = self.up(x)
    x = self.lstm(x)[0]  # export
    return x.log_softmax(-1)


@case(DEVELOPMENT, MATRIX, head=nn.Linear(8, 16))
def top_p_sampler(self, x):
    probabilities = self.head(x).softmax(-1)
    ordered = probabilities.sort(descending=True)[0]  # unsupported
    return ordered.cumsum(-1) < 0.9


@case(DEVELOPMENT, MATRIX, gate=nn.Linear(8, 2), experts=nn.ModuleList([nn.Linear(8, 8), nn.Linear(8, 8)]))
def mixture_of_experts(self, x):
    best = self.gate(x).sum(0).argmax()
    expert = self.experts[int(best)]  # export
    return expert(x)


@case(DEVELOPMENT, IMAGE, body=nn.Conv2d(4, 1, 3))
def detector(self, x):
    scores = self.body(x).sigmoid().flatten()
    limit = scores.kthvalue(30)[0]  # unsupported
    return scores * (scores > limit)


@case(DEVELOPMENT, MATRIX, mix=nn.Linear(8, 8))
def flow_layer(self, x):
    x = self.mix(x)
    volume = torch.linalg.slogdet(x)[1]  # unsupported
    return x + volume


@case(DEVELOPMENT, IMAGE, options={"partitioner": "xnnpack"}, body=nn.Conv2d(4, 4, 3))
def delegated_net(self, x):
    x = self.body(x).relu()
    x = x.flatten(2).cummax(-1)[0]  # unsupported
    return x.mean(-1)


@case(DEVELOPMENT, MATRIX)
def cummin(self, x):
    x = x + 1
    x = x.cummin(1)[0]  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def lgamma(self, x):
    x = x + 1
    x = x.lgamma()  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def median(self, x):
    x = x + 1
    x = x.median(1)[0]  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def argsort(self, x):
    x = x + 1
    x = x.argsort(1)  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def inverse(self, x):
    x = x + 1
    x = torch.linalg.inv(x)  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def unique(self, x):
    x = x + 1
    x = x.unique()  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def cumprod(self, x):
    x = x + 1
    x = x.cumprod(0)  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def histogram(self, x):
    x = x + 1
    x = x.histc(4, 0, 2)  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def logcumsumexp(self, x):
    x = x + 1
    x = x.logcumsumexp(0)  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def searchsorted(self, x):
    x = x + 1
    x = torch.searchsorted(x, x)  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def spectrum(self, x):
    x = x + 1
    x = torch.fft.fft(x).real  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def custom_operator(self, x):
    x = x + 1
    x = rotate(x)  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def through_numpy(self, x):
    x = x + 1
    x = torch.tensor(np.tanh(x.numpy()))  # export
    return x * 2


@case(DEVELOPMENT, MATRIX)
def early_exit(self, x):
    x = x + 1
    x = x if x.mean() > 0 else -x  # export
    return x * 2


@case(DEVELOPMENT, MATRIX)
def loop_count(self, x):
    x = x + 1
    x = sum(x for _ in range(int(x.max()) + 1))  # export
    return x * 2


@case(DEVELOPMENT, MATRIX, options=DYNAMIC)
def fixed_view(self, x):
    x = x + 1
    x = x.view(4, 16)  # export
    return x * 2


@case(DEVELOPMENT, MATRIX, options=DYNAMIC)
def length_of(self, x):
    x = x + 1
    x = x.reshape(len(x), 2, 4)  # export
    return x * 2


@case(DEVELOPMENT, MATRIX, options=DYNAMIC)
def fixed_table(self, x):
    x = x + 1
    x = x + torch.ones(8, 8)  # export
    return x * 2


@case(DEVELOPMENT, VOLUME)
def max_pool3d(self, x):
    x = x + 1
    x = F.max_pool3d(x, 2)  # unsupported
    return x * 2


@case(DEVELOPMENT, VOLUME)
def avg_pool3d(self, x):
    x = x + 1
    x = F.avg_pool3d(x, 2)  # unsupported
    return x * 2


@case(DEVELOPMENT, TOKENS, LARGE_TOKENS)
def gather_past_end(self, x):
    x = x + 1
    x = torch.arange(16.0).gather(0, x)  # input
    return x * 2


@case(DEVELOPMENT, TOKENS, LARGE_TOKENS)
def index_past_end(self, x):
    x = x + 1
    x = torch.arange(16.0)[x]  # input
    return x * 2


@case(DEVELOPMENT, IMAGE)
def adaptive_max_pool(self, x):
    x = x + 1
    x = F.adaptive_max_pool2d(x, 3)  # unsupported
    return x * 2


@case(DEVELOPMENT, MATRIX)
def cholesky(self, x):
    x = x + 1
    x = torch.linalg.cholesky(x @ x.T + torch.eye(8))  # unsupported
    return x * 2


@case(HELD_OUT, VOLUME, up=nn.ConvTranspose3d(2, 2, 2, 2))
def volume_decoder(self, x):
    x = x.tanh()
    x = self.up(x)  # unsupported
    return x.sigmoid()


@case(HELD_OUT, TOKENS, TOKENS * 5, words=nn.Embedding(50, 8), places=nn.Embedding(16, 8), block=encoder())
def position_table(self, x):
    words = self.words(x)
    places = self.places(x.cumsum(0))  # input
    return self.block((words + places)[None])


@case(HELD_OUT, SEQUENCE, options=DYNAMIC_LENGTH, gru=nn.GRU(8, 4, batch_first=True), head=nn.Linear(4, 2))
def keyword_gru(self, x):
    x = self.gru(x)[0]  # export
    return self.head(x[:, -1])


@case(HELD_OUT, SEQUENCE, norm=nn.LayerNorm(8), feed=nn.Linear(8, 8))
def fourier_mixer(self, x):
    x = self.norm(x)
    x = x + torch.fft.fft2(x).real  # unsupported
    return self.feed(x)


@case(HELD_OUT, SEQUENCE, block=encoder(), halt=nn.Linear(8, 1))
def adaptive_depth(self, x):
    x = self.block(x)
    if self.halt(x).sigmoid().mean() < 2:  # export
        x = self.block(x)
    return x


@case(HELD_OUT, TOKENS, bag=nn.EmbeddingBag(50, 8), head=nn.Linear(8, 1))
def recommender(self, x):
    x = self.bag(x[None])  # unsupported
    return self.head(x).sigmoid()


@case(HELD_OUT, MATRIX, observe=nn.Linear(8, 8))
def kalman_update(self, x):
    innovation = self.observe(x)
    gain = torch.linalg.solve(x @ x.T + torch.eye(8), innovation)  # unsupported
    return x + gain


@case(HELD_OUT, IMAGE, options={"partitioner": "xnnpack"}, patches=nn.Conv2d(4, 8, 4, 4), block=encoder())
def vision_transformer(self, x):
    x = self.block(self.patches(x).flatten(2).transpose(1, 2))
    order = x.sum(-1).argsort(-1)  # unsupported
    return x[0, order[0, :2]]


@case(HELD_OUT, MATRIX)
def digamma(self, x):
    x = x + 1
    x = x.digamma()  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def mode(self, x):
    x = x + 1
    x = x.mode(1)[0]  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def determinant(self, x):
    x = x + 1
    x = torch.linalg.det(x)  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def singular_values(self, x):
    x = x + 1
    x = torch.linalg.svdvals(x)  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def qr(self, x):
    x = x + 1
    x = torch.linalg.qr(x)[0]  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def bessel(self, x):
    x = x + 1
    x = torch.special.i0(x)  # unsupported
    return x * 2


@case(HELD_OUT, TOKENS)
def bincount(self, x):
    x = x + 1
    x = x.bincount(minlength=8)  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def quantile(self, x):
    x = x + 1
    x = x.quantile(0.5, 1)  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def matrix_exp(self, x):
    x = x + 1
    x = torch.linalg.matrix_exp(x)  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def polar(self, x):
    x = x + 1
    x = torch.view_as_real(torch.polar(x, x))  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def nextafter(self, x):
    x = x + 1
    x = torch.nextafter(x, x * 2)  # unsupported
    return x * 2


@case(HELD_OUT, TOKENS)
def unique_consecutive(self, x):
    x = x + 1
    x = x.unique_consecutive()  # unsupported
    return x * 2


@case(HELD_OUT, MATRIX)
def any_guard(self, x):
    x = x + 1
    x = x.nan_to_num() if x.isnan().any() else x  # export
    return x * 2


@case(HELD_OUT, MATRIX)
def python_max(self, x):
    x = x + 1
    x = x / max(x.sum(), x.mean())  # export
    return x * 2


@case(HELD_OUT, MATRIX)
def as_array(self, x):
    x = x + 1
    x = torch.as_tensor(np.asarray(x) * 2)  # export
    return x * 2


@case(HELD_OUT, MATRIX, options=DYNAMIC)
def fixed_unflatten(self, x):
    x = x + 1
    x = x.unflatten(0, (2, 4))  # export
    return x * 2


@case(HELD_OUT, MATRIX, options=DYNAMIC)
def rows_in_python(self, x):
    x = x + 1
    x = torch.stack([row.sum() for row in x])  # export
    return x * 2


@case(HELD_OUT, MATRIX, options=DYNAMIC)
def square_product(self, x):
    x = x + 1
    x = x @ x  # export
    return x * 2


@case(HELD_OUT, VOLUME)
def adaptive_pool3d(self, x):
    x = x + 1
    x = F.adaptive_avg_pool3d(x, 3)  # unsupported
    return x * 2


@case(HELD_OUT, VOLUME)
def warp3d(self, x):
    x = x + 1
    x = F.grid_sample(x, torch.zeros(1, 2, 2, 2, 3), align_corners=False)  # unsupported
    return x * 2


@case(HELD_OUT, TOKENS, LARGE_TOKENS)
def select_past_end(self, x):
    x = x + 1
    x = torch.ones(16, 2).index_select(0, x)  # input
    return x * 2


@case(HELD_OUT, TOKENS, LARGE_TOKENS)
def scatter_past_end(self, x):
    x = x + 1
    x = torch.zeros(16).scatter(0, x, 1.0)  # input
    return x * 2


@case(HELD_OUT, TOKENS)
def scatter_reduce(self, x):
    x = x + 1
    x = torch.zeros(16).scatter_reduce(0, x, x.float(), "amax")  # unsupported
    return x * 2


@case(HELD_OUT, IMAGE)
def antialiased_bicubic(self, x):
    x = x + 1
    x = F.interpolate(x, (5, 5), mode="bicubic", antialias=True)  # unsupported
    return x * 2
