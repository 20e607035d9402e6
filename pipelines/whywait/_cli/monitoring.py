"""The commands for objectives, metrics and measured use."""

COMMANDS = ()
