"""Where a capture ran, and what became of one that failed."""

TEMPLATES = {
    "ran_on_emulator": "This ran on an emulator, {device}. Its values are those of that CPU, but its times "
    "mean nothing, so the capture has no timings",
    "timings_are_cold": "The timings are of one pass without a warm-up, because the runs take long or "
    "cannot be repeated. First runs are often slower than later ones",
    "failed_capture_kept": "The files of this run and its log are in {folder}",
    "failed_capture_beside": "The earlier capture in {out} is unchanged. The files of this run and its "
    "log are in {folder}",
    "failed_capture_temporary": "The files of this run and its log are in {folder} until Python exits. "
    "To keep them, pass out=",
}
