"""Threads and processes that do work off the GUI thread, and deliver results to it."""
