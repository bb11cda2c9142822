"""Feature effects: partial dependence, ICE and accumulated local effects."""
