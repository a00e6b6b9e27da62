"""The one trainer, behind colep.adapt and scripts/train.py. It needs PyTorch."""
