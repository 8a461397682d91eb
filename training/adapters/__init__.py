"""Uses of the registers on a frozen backbone. Each is `data.py`, `model.py` and `train.py`; see docs/adapters.md."""
