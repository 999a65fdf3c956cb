"""The job's side of one run of `torchwhy tune`: applies changes, times steps and samples results."""
