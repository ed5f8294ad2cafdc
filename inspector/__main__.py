"""`python -m inspector` is the `etinspect` command."""

from inspector.cli.main import main

main()
