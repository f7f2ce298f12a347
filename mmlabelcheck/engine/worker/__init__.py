"""The worker: the one process in which the user's code runs, for the hook and for every command.

It is a fresh interpreter. It shares no file offset, lock, random generator or CUDA context with the
process that has started it, it sees no GPU and no process group, and it runs in the sandbox.

Orders go to it through a pipe, because they hold the environment and the config, and so may hold
secrets. Its messages come back through a file.
"""
