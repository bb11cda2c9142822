"""The sentences that describe `ReportData`. The narrative and the page share them."""
