"""The ways to reach a machine that the runner runs on. Each gives a POSIX shell there."""
