"""Compiles an nn.LSTM, and feeds it a sequence in pieces."""

import rnnvm
import torch

lstm = torch.nn.LSTM(40, 64).eval()
x = torch.randn(100, 1, 40)
stream = rnnvm.compile(lstm, x, inputs="T,1,40", stream=True).context()
pieces = [stream(piece)[0] for piece in x.split(7)]
print("largest difference:", (torch.cat(pieces) - lstm(x)[0]).abs().max().item())
