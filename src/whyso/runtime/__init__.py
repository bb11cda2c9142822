"""Services of the process: threads, forks, progress, atomic files, pickling and the console."""
