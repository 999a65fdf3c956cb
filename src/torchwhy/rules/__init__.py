"""One finding per file: its detector, its explanation and its fix. `catalogue` lists them."""
