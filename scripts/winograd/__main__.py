"""The `evenhand` command, with faster fp32 kernels for the CIFAR ResNets on a CPU.

python scripts/winograd bench neca-cifar100-10 --precision fp32 --out DIR

It needs Linux and g++, and its kernels use two threads at most. Results change only by rounding.
"""

import resnet

from evenhand.cli import main
from evenhand.nets.resnet import ResNet

ResNet.forward = resnet.forward
main()
