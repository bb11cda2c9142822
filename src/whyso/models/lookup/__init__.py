"""Models that sum lookup tables of one or two binned columns, such as scorecards and EBMs."""
