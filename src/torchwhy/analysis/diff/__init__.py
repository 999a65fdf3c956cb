"""The figures that compare two runs."""
