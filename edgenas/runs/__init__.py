"""The workflows behind the commands, and the run folder."""
