"""One check from start to end.

- `plan` says which stages a check is to run, and which of them have not been ticked off.
- `variant` is the user's config with one patch, and all that can be learned about it.
- `run` is the only driver. It takes a variant through a plan, for the hook and for every command.
- `workplace` hands a command's work to a `worker`, and `job_check` is the work for a running job.

The worker of a job gets the config as the job has it, the working folder, the import path, the
arguments and the environment. It loads the config file and custom_imports again, for their effects.
It also gets the registered classes and storage backends, the plain values of the user's modules,
functions that replace the libraries' own, the METAINFO of their datasets, and the settings of
Pillow and mmcv. If one of its datasets has other samples or classes than the job's, only the labels
that the job has listed are checked.

The job lists up to about 32,000 samples for the worker, so that these are judged before torch is
imported. Rank 0 tells the other ranks its verdict about once a second while they wait, and then
once in each training step. During a validation the ranks exchange nothing, because they may have
different numbers of batches.
"""
