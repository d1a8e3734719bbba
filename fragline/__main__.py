"""`python -m fragline` is the `fragline` command."""

from fragline.cli.main import main

main()
