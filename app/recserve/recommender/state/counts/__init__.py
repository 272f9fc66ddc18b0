"""The counts that follow every event."""
