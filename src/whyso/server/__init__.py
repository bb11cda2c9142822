"""The HTTP service and its explorer page. It needs the extra `serve`."""
