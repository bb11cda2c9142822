"""Public functions that span several models: `compare`, `study` and `trials`."""
