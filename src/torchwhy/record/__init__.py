"""Runs inside the user's process and writes a run folder.

This package is injected alone, under another name, into jobs whose environment has no torchwhy. So it
uses only the standard library and torch, imports its own modules relatively, and runs on Python 3.10.

Outside the job, `launch` starts it and `folder` puts together what it wrote. Inside, `startup` and `attach`,
or `block`, make a `session`. Its `hooks` report calls, `anchors` picks the one that ends a step, and at each
step `schedule` has the `recorder` open or close a `window`, which is saved in the process's `part`.
"""
