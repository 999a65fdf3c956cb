"""Runs inside the user's process and writes a run folder.

This package is injected alone, under another name, into jobs whose environment has no torchwhy. So it
uses only the standard library and torch, imports its own modules relatively, and runs on Python 3.10.
"""
