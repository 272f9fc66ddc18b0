"""Writing an answer: JSON, problems, streams, CSV, Arrow and plots."""
