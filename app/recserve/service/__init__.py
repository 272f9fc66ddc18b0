"""The running service below HTTP: the models in memory and the jobs that fit them. Start reading at `core.py`."""
