"""Run the real pipelines, model and metrics on a few samples, and record what they do.

The unusual samples. Up to 12 of each split are chosen from the scan: the extremes of size, shape,
channels, void and boxes, and one with the last class. They go through the dataset with its
wrappers, the collate function and the data preprocessor. In training, each random step is forced to
happen, the smallest sample shares a batch with the largest, and a last batch of one sample is tried
too. In evaluation, a sample keeps the neighbours that the data loader will give it.

The tracer. Each training step gets an image that shows its own mask, boxes or instance masks.
Afterwards the two still have to agree. Only shapes are compared, so changes of colour, cut-outs and
mixing are valid, and the step itself need not be known.

The perfect model. The true labels of a few evaluation samples are moved as the pipeline moves the
image. They go through the host's post-processing, with min_bbox_size and max_per_img, and through a
new copy of the metric. The user's own post-processing is not run.

The rehearsal runs the whole job in miniature, with a new model on the CPU:

1. The model is built, and the checkpoints that lie on this machine are loaded.
2. MMEngine's own runner builds the hooks, the optimiser, the schedulers and the visualiser.
3. The losses of the unusual batches are computed. They have to be finite, and not negative or
   always 0.
4. Up to four batches of val and of test are predicted, drawn if the config draws, and scored.
5. The hooks are told that the epochs pass. If one changes the job, training is tried again.
6. One real step runs, with the backward pass and the optimiser.

A model that trains on no batch may only lack a GPU or the other ranks. Unless the experiment finds
the cause, the hook leaves that question to the job's own first step. Only an index that is out of
range stops the job at once, because a GPU would answer it with a device-side assert.

The experiment runs a crashed trial again, with one change of the config at a time:

1. A known remedy, such as padding an image whose sides do not suit the network.
2. Each of the user's changes to the bases, taken back. Many are halved, as git bisect does.
3. Each argument of the failing part, with its default, a value from the shipped configs, or a
   number that the error names. In other parts, only values that no shipped config has are tried.
4. The pipeline without each of its steps. Removing a step or a head is never offered as a fix.
"""
