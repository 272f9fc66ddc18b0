"""The exchange with the server: building a request, sending it with retries, and reading paged answers."""
