"""Keeps a job that is being tuned away from the user's files. Installed before the job starts, without torch."""
