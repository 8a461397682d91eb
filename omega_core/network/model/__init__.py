"""The one definition of VGGT-Ω and VGGT, and their checkpoints. `config` and `catalogue` import without PyTorch."""
