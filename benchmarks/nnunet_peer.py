"""Runs nnU-Net's 2D ACDC network at its quickest batch size, and answers, for each line it reads.

python nnunet_peer.py SLICES
"""

import sys
import time

import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from torch import nn

stages = (32, 64, 128, 256, 512, 512), nn.Conv2d, 3, (1, 2, 2, 2, 2, 2)
norm = {"norm_op": nn.InstanceNorm2d, "norm_op_kwargs": {"affine": True}}
activation = {"nonlin": nn.LeakyReLU, "nonlin_kwargs": {"inplace": True}}
network = PlainConvUNet(1, 6, *stages, 2, 4, 2, True, **norm, **activation).eval()
images = torch.randn(int(sys.argv[1]), 1, 256, 224)


def seconds(batch_size):
    started = time.perf_counter()
    for batch in images.split(batch_size):
        network(batch)
    return time.perf_counter() - started


with torch.inference_mode():
    quickest = min((1, 2, 5), key=lambda size: min(seconds(size), seconds(size)))
    for _ in sys.stdin:
        print(seconds(quickest), flush=True)
