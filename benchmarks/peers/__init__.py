"""The peers that several parts share."""
