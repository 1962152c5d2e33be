"""The `qvkeras` command. Each command imports what it needs when it runs, to keep help quick."""

import logging
import signal
from typing import Any

import click

from qvkeras.cli import agents, inspection, policies, runs, studies
from qvkeras.cli.output import complain, logging_to_stderr, write_in_any_encoding
from qvkeras.errors import InputError, Interrupted, RunFailed


class Commands(click.Group):
    """Turns each expected failure into one message and its exit code."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        write_in_any_encoding()
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with logging_to_stderr("qvkeras", logging.INFO):
                return super().invoke(ctx)
        except InputError as error:
            message, code = f"Error: {error}", 2
        except BrokenPipeError:
            raise  # click ends quietly
        except (RunFailed, OSError, MemoryError) as error:
            message, code = f"Failed: {error or 'out of memory'}", 1
        except Interrupted as error:
            message, code = str(error), 128 + error.signal_number
        except KeyboardInterrupt as error:
            message, code = str(error) or "Stopped.", 128 + signal.SIGINT
        complain(message)
        ctx.exit(code)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="qvkeras")
def main() -> None:
    """Value-based deep reinforcement learning on Keras 3.

    Start with: qvkeras run --agent dqv_max2 --env MountainCar-v0
    """


for module in (runs, policies, inspection, studies, agents):
    for command in module.COMMANDS:
        main.add_command(command)
