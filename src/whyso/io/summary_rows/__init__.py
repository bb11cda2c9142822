"""Detecting rows that hold the totals, subtotals or means of other rows."""
