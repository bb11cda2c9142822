"""Tables of typed columns, feature groups, input validation and column profiling."""
