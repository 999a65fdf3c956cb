"""The typed answers, put together from figures."""
