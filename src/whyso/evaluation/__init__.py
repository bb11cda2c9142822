"""Tasks and metrics, performance, refitting and challengers."""
