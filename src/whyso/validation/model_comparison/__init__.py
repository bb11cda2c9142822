"""The comparison of a champion with a challenger: performance, decisions, scores and reasons."""
