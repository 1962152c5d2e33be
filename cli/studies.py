"""`qvkeras study` and `qvkeras report`."""

import click

COMMANDS: list[click.Command] = []
