"""The explorer: a page for what-if questions, and the endpoints that compute its figures."""
