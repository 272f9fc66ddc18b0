"""Model files and the inputs of queued fits, in a folder or in an S3 bucket."""
