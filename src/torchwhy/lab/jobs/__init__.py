"""What the experiments run. Only the child process imports these, and they keep to Python 3.10."""
