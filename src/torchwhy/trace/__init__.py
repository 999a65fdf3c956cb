"""The model: typed columns for one process, with nesting, links and steps."""
