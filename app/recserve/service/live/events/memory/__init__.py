"""The compact structures in which a log is held in memory."""
