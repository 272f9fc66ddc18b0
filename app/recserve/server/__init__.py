"""Running the API: listening, worker processes, logging and shutting down."""
