"""A request's business rules: filters, boosts, diversity and paging."""
