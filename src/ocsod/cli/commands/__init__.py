"""One module a command. Each imports its work when it runs, so that `--help` answers at once."""
