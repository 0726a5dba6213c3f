"""The `tfbs-scan` command. Each subcommand parses its options and calls a public function."""
