"""Training into a run folder: logs as it goes, checkpoints, and the summary at the end."""

import shlex
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import asdict
from typing import Any

import tensorflow as tf

from qvkeras.errors import InputError, Interrupted, RunFailed
from qvkeras.files import write_json
from qvkeras.runs import checkpoint
from qvkeras.runs.config import FORMAT_VERSION
from qvkeras.runs.curve import draw_curve
from qvkeras.runs.folder import RunFolder
from qvkeras.runs.logs import CsvLog, TensorBoardLog
from qvkeras.training import selection
from qvkeras.training.engine import Engine
from qvkeras.training.events import Callback, Evaluated, Event, Notice, Progress, Started
from qvkeras.training.signals import deferred_signals
from qvkeras.training.trainer import Trainer


class Recorder:
    """Keeps the least that a study needs: the two logs, the best weights and the summary."""

    def __init__(
        self, engine: Engine, folder: RunFolder, callbacks: Sequence[Callback] = ()
    ) -> None:
        self._engine, self._folder, self._callbacks = engine, folder, list(callbacks)
        self._trainer = Trainer(engine)

    def run(self) -> dict[str, Any]:
        """Train and return the summary. After `RunFailed`, the folder keeps the best model."""
        with closing(self._engine), tf.device(self._engine.placement.device):
            self._open()
            try:
                stopped = self._train()
                self._record(self._trainer.close())
            except RunFailed as error:
                self._finish("failed", error=str(error))
                raise
            return self._finish(
                "stopped" if stopped or self._trainer.reached_target else "completed"
            )

    def _open(self) -> None:
        self._engine.begin()
        self._open_logs([0, 0])

    def _open_logs(self, sizes: list[int]) -> None:
        folder, columns = self._folder, self._engine.agent.tally.columns
        self._episodes = CsvLog(folder.episodes_file, columns, sizes[0])
        self._evaluations = CsvLog(folder.evaluations_file, selection.COLUMNS, sizes[1])

    def _train(self) -> bool:
        """Returns whether a callback asked to stop."""
        self._record([Started(self._engine.config, *self._engine.counts[:2])])
        return self._record(self._trainer.train())

    def _record(self, events: Iterable[Event]) -> bool:
        for event in events:
            if isinstance(event, Progress):
                self._episodes.append(event.finished)
            elif isinstance(event, Evaluated):
                self._evaluations.append([event.row])
            if True in [callback(event) is True for callback in self._callbacks]:
                return True
        return False

    def _finish(self, status: str, **details: str) -> dict[str, Any]:
        trainer, config = self._trainer, self._engine.config
        best = None
        if (weights := trainer.rule.best) is not None:
            self._folder.write_weights("best", weights)
            best = {"step": trainer.rule.standing.step, "episode": trainer.rule.standing.episode}
            if status != "failed":  # the environment may be what failed
                best |= trainer.score(weights)
        totals = asdict(trainer.totals)
        del totals["last_episode"]
        summary = {
            "format_version": FORMAT_VERSION,
            "status": status,
            **details,
            "run_dir": str(self._folder.path.absolute()),
            "saved_model": None,
            "agent": config.agent.name,
            "env": config.env.id,
            "seed": config.seed,
            "engine": self._engine.name,
            "device": self._engine.placement.device,
            **self._engine.counts._asdict(),
            **totals,
            "best": best,
        }
        write_json(self._folder.summary_file, summary)
        return summary


class ResumableRecorder(Recorder):
    """Adds TensorBoard events, the curve, and checkpoints, from which it goes on."""

    def _open(self) -> None:
        if not self._folder.checkpoint_file.exists():
            self._folder.write_config(self._engine.config)
            super()._open()
            self._checkpoint()
            return
        sizes, repeated = checkpoint.restore(self._folder.checkpoint_file, self._trainer)
        self._check_budget_is_ahead()
        for log, size in zip(self._folder.logs, sizes, strict=True):
            if not log.exists() or log.stat().st_size < size:
                raise InputError(f"{log} is shorter than the checkpoint left it. Restore it.")
        self._folder.summary_file.unlink(missing_ok=True)
        self._folder.write_config(self._engine.config)
        self._open_logs(sizes)
        self._saved_at = time.monotonic()
        if not repeated:
            message = (
                "The environment did not repeat itself from the same seed and actions. Training "
                "goes on from a new episode, so it will differ from an unbroken run."
            )
            self._record([Notice(message)])

    def _train(self) -> bool:
        engine, callbacks = self._engine, self._callbacks
        resume = f"qvkeras resume {shlex.quote(str(self._folder.path))}"
        try:
            with (
                deferred_signals(f"Stopped, with a checkpoint. Go on with: {resume}") as check,
                closing(TensorBoardLog(self._folder.path, engine.counts.steps)) as board,
            ):
                own = [board.record, self._checkpoint_if_due, lambda _: check()]
                self._callbacks, engine.real_player.each_step = callbacks + own, check
                stopped = super()._train()
                self._checkpoint()
                check()
        except Interrupted:
            self._checkpoint()
            raise
        except tf.errors.ResourceExhaustedError as error:  # how TensorFlow reports a full disk
            raise OSError(error.message) from error
        finally:
            self._callbacks, engine.real_player.each_step = callbacks, lambda: None
        return stopped

    def _finish(self, status: str, **details: str) -> dict[str, Any]:
        draw_curve(self._folder, self._engine.config)
        return super()._finish(status, **details)

    def _check_budget_is_ahead(self) -> None:
        for unit in ("steps", "episodes"):
            done, asked = (
                getattr(self._engine.counts, unit),
                getattr(self._engine.config.settings, unit),
            )
            if asked is not None and asked < done:
                raise InputError(
                    f"The run is already at {done:,} {unit}. Give a new total above that."
                )

    def _checkpoint_if_due(self, _: Event) -> None:
        if time.monotonic() - self._saved_at >= self._engine.config.settings.checkpoint_seconds:
            self._checkpoint()

    def _checkpoint(self) -> None:
        sizes = [self._episodes.synced_size(), self._evaluations.synced_size()]
        checkpoint.save(self._folder.checkpoint_file, self._trainer, sizes)
        if self._engine.counts.updates:
            last = self._engine.agent.networks.get_weights()
            self._folder.write_weights("last", last)
            self._folder.write_weights("best", self._trainer.rule.best or last)
        self._saved_at = time.monotonic()
