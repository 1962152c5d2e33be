"""Options of the commands that train many runs."""

import click

jobs = click.option("--jobs", type=int, help="Worker processes. Default: one for each core.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")
