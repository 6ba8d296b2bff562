"""Scripts that fit the shipped tables and predictors to public data."""
