"""Sweeps over a data set."""

TEMPLATES = {
    "unread_sample": "The sample cannot be used: {reason}",
    "stage_failed": "Stage {stage} failed: {reason}",
    "worker_failed": "The worker failed: {reason}",
    "no_sample_scored": "No stage could score any of the first {count:#sample}. {reason}",
    "samples_failed": "Of {total:#sample}, {count:,} failed, and a stage's score leaves out those that it "
    "lacks. The first is sample {index}. {reason}",
    "sweep_interrupted": "The sweep was interrupted. These are the results of {done:#sample}",
    "sweep_lost_device": "The device was lost after {done:#sample}, and the sweep stopped. {reason}",
    "samples_ended_at_failure": "The samples ended when reading sample {index} raised, so later ones may be "
    "missing. A generator cannot go on after an error: catch it there, or pass a Dataset or a list",
    "samples_kept_failing": "The sweep stopped, because reading a sample raised {count:#time} in a row",
    "executor_broke": "The executor stopped after {done:#sample}: {reason}",
    "sweep_without_device": "There is no program among the files, so the sweep ends at the last graph. Add "
    "the .pte to score the device too",
}
