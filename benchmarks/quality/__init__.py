"""Quality on real data sets, with every parameter left to the service. Each module has `scores(bench)`."""
