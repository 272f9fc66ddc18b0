"""Everything that outlasts a restart: the SQL database and the model files. Start reading at `store.py`."""
