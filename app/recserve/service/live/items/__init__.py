"""From a table to changes of the catalogue."""
