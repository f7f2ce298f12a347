"""What keeps the user's code from doing harm while a worker runs it.

- `writes` refuses every change outside the worker's own folders, on any platform. `landlock` has
  Linux refuse the same to compiled code and to other programs.
- `imports` lets a module go on after a refused change, and `network` keeps a trial offline.
- `refusals` records what was refused, so that it is listed as not checked and is never a finding.
- `trials` announces the code that runs next, so that a hang or a crash costs only that code.
- `outside` lets a command write its results, through the process that has started the worker.

This guards against ordinary code that logs, saves or cleans up. It is no defence against hostile
code.
"""
