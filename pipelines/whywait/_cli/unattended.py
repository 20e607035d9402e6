"""The command that cron runs."""

COMMANDS = ()
