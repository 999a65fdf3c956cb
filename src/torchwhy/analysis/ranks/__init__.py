"""The figures that compare the ranks of one job."""
