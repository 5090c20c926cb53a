"""Transport on PyTorch tensors. Nothing here is imported until a tensor is passed."""
