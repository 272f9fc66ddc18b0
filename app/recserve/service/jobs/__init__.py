"""Fits as jobs: the queue, the threads that take jobs from it, and the child processes that do the work."""
