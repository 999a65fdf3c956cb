"""Answers as text, JSON, CSV and HTML. Formats figures and computes none."""
