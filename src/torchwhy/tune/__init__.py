"""Tries fixes on a script, and measures them."""
