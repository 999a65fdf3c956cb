"""The answer of `diff`. `compare` puts it together, and `comparison` is its format."""
