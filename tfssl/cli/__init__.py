"""The command-line interface: flags, printing and exit codes."""
