"""A trace to open in Perfetto: its own events, put right, and tracks that explain them."""
