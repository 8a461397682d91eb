"""`python -m omega_core` is the `omega` command."""

from omega_core.cli.main import main

raise SystemExit(main())
