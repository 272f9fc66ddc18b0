"""The SQL database: its tables and migrations, its two backends, and the rows of model versions and jobs."""
