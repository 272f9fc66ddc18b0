"""The sequence model: a small network that predicts a user's next new item from their latest events."""
