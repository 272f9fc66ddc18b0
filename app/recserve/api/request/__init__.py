"""Reading a request: its query string, and a body that is JSON, a form or a file."""
