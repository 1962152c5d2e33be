"""Training into a run folder: logs as it goes, checkpoints, and the summary at the end."""

import shlex
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import tensorflow as tf

from qvkeras.envs.meter import Meter, Playing
from qvkeras.errors import Diverged, InputError, Interrupted, RunFailed
from qvkeras.files import write_json
from qvkeras.networks.weights import Weights
from qvkeras.runs import checkpoint
from qvkeras.runs.config import FORMAT_VERSION
from qvkeras.runs.curve import draw_curve
from qvkeras.runs.folder import RunFolder
from qvkeras.runs.logs import CsvLog, TensorBoardLog
from qvkeras.training import selection
from qvkeras.training.engine import Engine
from qvkeras.training.events import Callback, Evaluated, Event, Notice, Progress, Started
from qvkeras.training.signals import DeferredSignals
from qvkeras.training.trainer import Trainer

PLAYING_SECONDS = 0.25  # between two `Playing` events


class Recorder:
    """Keeps the least that a study needs: the two logs, the best weights and the summary."""

    def __init__(
        self,
        engine: Engine,
        folder: RunFolder,
        callbacks: Sequence[Callback] = (),
        start: Weights | None = None,
    ) -> None:
        """`start` holds the weights of a model to fine-tune."""
        self._engine, self._folder, self._callbacks = engine, folder, list(callbacks)
        self._trainer, self._start = Trainer(engine), start
        engine.real_player.meter = Meter(tell=self._tell, seconds=PLAYING_SECONDS)

    def run(self) -> dict[str, Any]:
        """Train and return the summary. After `RunFailed`, the folder keeps the best model."""
        trainer = self._trainer
        with closing(self._engine), tf.device(self._engine.placement.device):
            self._open()
            try:
                stopped = self._train()
                self._record(trainer.close())
                score = trainer.score(self._keep_best())
            except RunFailed as error:
                counts = self._engine.counts
                if trainer.rule.best is None and counts.updates and not isinstance(error, Diverged):
                    trainer.rule.keep_current(counts)
                self._keep_best()
                self._finish("failed", {}, error=str(error))
                raise
            return self._finish(
                "stopped" if stopped or trainer.reached_target else "completed", score
            )

    def _open(self) -> None:
        self._open_logs([0, 0])

    def _open_logs(self, sizes: list[int]) -> None:
        folder, columns = self._folder, self._engine.tally.columns
        own = self._engine.config.settings.info_columns
        self._episodes = CsvLog(folder.episodes_file, columns, sizes[0])
        self._evaluations = CsvLog(folder.evaluations_file, [*selection.COLUMNS, *own], sizes[1])

    def _train(self) -> bool:
        """Returns whether a callback asked to stop."""
        self._trainer.begin(self._start)
        return self._record_training()

    def _record_training(self, *own_callbacks: Callback) -> bool:
        self._record([Started(self._engine.config, *self._engine.counts[:2])])
        return self._record(self._trainer.train(), *own_callbacks)

    def _record(self, events: Iterable[Event], *own_callbacks: Callback) -> bool:
        for event in events:
            if isinstance(event, Progress):
                self._episodes.append(event.finished)
            elif isinstance(event, Evaluated):
                self._evaluations.append([event.row])
            answers = [callback(event) for callback in (*self._callbacks, *own_callbacks)]
            if any(answer is True for answer in answers):
                return True
        return False

    def _tell(self, playing: Playing) -> None:
        self._record([playing])

    def _keep_best(self) -> Weights:
        if weights := self._trainer.rule.best:
            self._folder.write_weights("best", weights)
        return weights or {}

    def _finish(self, status: str, score: dict[str, Any], **details: str) -> dict[str, Any]:
        trainer, config, standing = self._trainer, self._engine.config, self._trainer.rule.standing
        best = {"step": standing.step, "episode": standing.episode, **score}
        totals = asdict(trainer.totals)
        del totals["last_episode"]
        summary = {
            "format_version": FORMAT_VERSION,
            "status": status,
            **details,
            "run_dir": str(self._folder.path.absolute()),
            "saved_model": None,
            "agent": config.agent.name,
            **{name: source.id for name, source in config.envs.items()},
            "seed": config.seed,
            "engine": self._engine.name,
            "device": self._engine.placement.device,
            **self._engine.counts._asdict(),
            **totals,
            "evaluation_steps": trainer.rule.ledger.spent,
            "best": best if trainer.rule.best else None,
            "validation": standing.validation,
            **({"start": trainer.rule.start_score()} if config.init_from else {}),
        }
        write_json(self._folder.summary_file, summary)
        return summary


class ResumableRecorder(Recorder):
    """Adds TensorBoard events, the curve, and checkpoints, from which it goes on."""

    def run(self) -> dict[str, Any]:
        resume = f"qvkeras resume {shlex.quote(str(self._folder.path))}"
        message = f"Stopped, with a checkpoint. Go on with: {resume}"
        self._signals = DeferredSignals(message, lambda text: self._record([Notice(text)]))
        self._engine.real_player.before_step = self._signals.check
        with self._signals:
            return super().run()

    def _open(self) -> None:
        folder, agent, sizes = self._folder, self._engine.agent, [0, 0]
        if folder.checkpoint_file.exists():
            state = checkpoint.restore(
                folder.checkpoint_file, agent.variables, agent.store.rings(0)
            )
            self._trainer.load(state)
            self._check_budget_is_ahead()
            sizes = state.facts["log_sizes"]
            for log, size in zip(folder.logs, sizes, strict=True):
                if not log.exists() or log.stat().st_size < size:
                    raise InputError(f"{log} is shorter than the checkpoint left it. Restore it.")
        folder.summary_file.unlink(missing_ok=True)
        folder.write_config(self._engine.config)
        self._open_logs(sizes)

    def _train(self) -> bool:
        if self._folder.checkpoint_file.exists():
            self._record(self._trainer.pick_up())
            self._saved_at = time.monotonic()
        else:
            self._trainer.begin(self._start)
            self._checkpoint()
        try:
            with (
                self._signals.saving_with(self._write_weights),
                closing(TensorBoardLog(self._folder.path, self._engine.counts.steps)) as board,
            ):
                stopped = self._record_training(partial(self._keep_up, board))
        except (Interrupted, RunFailed):
            self._checkpoint()
            raise
        except tf.errors.ResourceExhaustedError as error:  # how TensorFlow reports a full disk
            raise OSError(error.message) from error
        self._checkpoint()
        self._signals.check()
        return stopped

    def _keep_up(self, board: TensorBoardLog, event: Event) -> None:
        if isinstance(event, Progress) and event.finished:
            board.scalars("train", event.finished)
        elif isinstance(event, Evaluated):
            board.scalars("evaluation", [event.row])
        period = self._engine.config.settings.checkpoint_seconds
        if time.monotonic() - self._saved_at >= period:
            self._checkpoint()
        self._signals.check()

    def _finish(self, status: str, score: dict[str, Any], **details: str) -> dict[str, Any]:
        draw_curve(self._folder, self._engine.config)
        return super()._finish(status, score, **details)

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

    def _checkpoint(self) -> None:
        engine, agent = self._engine, self._engine.agent
        if isinstance(engine.failure, Diverged):
            return
        state = self._trainer.state()
        state.facts["log_sizes"] = [self._episodes.synced_size(), self._evaluations.synced_size()]
        rings = agent.store.rings(engine.counts.steps)
        checkpoint.save(self._folder.checkpoint_file, state, agent.variables, rings)
        self._write_weights()
        self._saved_at = time.monotonic()

    def _write_weights(self) -> None:
        """Unlike a checkpoint, this is sound even while the Agent is ahead of the logs."""
        agent = self._engine.agent
        if agent.clock.steps >= self._engine.config.settings.first_update:
            last = agent.heads.get_weights()
            self._folder.write_weights("last", last)
            self._folder.write_weights("best", self._trainer.rule.best or last)
