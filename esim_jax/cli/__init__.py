"""The command line: flags in, text out. All printing and all exit codes are here."""
