"""Searching for settings with Optuna, over several seeds a trial.

The sampler is seeded and each run is kept under its config, so starting again replays the
finished trials without training. There is no database to keep in step with the runs.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qvkeras.envs.probe import Verdict
from qvkeras.envs.user_code import WrapperLike
from qvkeras.errors import InputError, RunFailed, import_extra
from qvkeras.exports.starting import find_start
from qvkeras.files import write_json
from qvkeras.reports import statistics
from qvkeras.reports.analysis import merits_of
from qvkeras.reports.formats import as_csv
from qvkeras.reports.labels import env_title
from qvkeras.reports.manifest import MAX_RUNS, Manifest, check_logged, group_of, row_of
from qvkeras.reports.metrics import metric_named, metric_of
from qvkeras.reports.redaction import redacted
from qvkeras.reports.results import GroupResult, read_group
from qvkeras.reports.sources import Source
from qvkeras.reports.statistics import Moments
from qvkeras.reports.study_folder import StudyFolder, write_file
from qvkeras.runs.code import surveying_once
from qvkeras.runs.config import RunConfig
from qvkeras.runs.planning import budget_layer, plan_run
from qvkeras.spec.layering import Layer, flat_values, has_key, merge_layers
from qvkeras.spec.plugins import load_plugins
from qvkeras.spec.registry import PathLike, Reference, Registry
from qvkeras.study.executors import Executor, open_executor
from qvkeras.study.folder import DEFAULT_PARENT
from qvkeras.study.plan import jobs_of
from qvkeras.study.runner import claimed, train_missing
from qvkeras.study.space import Space, default_dimensions, load_space

# Far from the seeds that `run` and `study` start at, which so stay unseen.
SEARCH_SEED, CHECK_SEED = 1_000_000, 2_000_000
PRESET_FILE, TRIALS_FILE = "preset.json", "trials.csv"
MANIFEST_NAME = "tuning"
FIRST_FINAL_SEED = "evaluation.first_final_seed"


class Trial(NamedTuple):
    number: int
    settings: dict[str, Any]
    score: float | None  # the mean over seeds in validation, or None if any run failed
    error: str | None
    standard_error: float | None = None


@dataclass(frozen=True)
class Tuning:
    """`check` compares the best trial with the start, on seeds that the search never saw."""

    folder: Path
    preset: Path
    overrides: dict[str, Any]  # what the agent's own settings would take back from the preset
    best: Trial
    trials: list[Trial]
    check: dict[str, Any]


@surveying_once()
def tune(
    agent: Reference,
    env: str,
    *,
    trials: int = 20,
    seeds: int = 4,
    space: Reference | None = None,
    metric: str = "final_score",
    preset: Reference | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Sequence[WrapperLike] = (),
    eval_env: str | None = None,
    eval_env_args: Mapping[str, Any] | None = None,
    test_env: str | None = None,
    test_env_args: Mapping[str, Any] | None = None,
    init_from: PathLike | None = None,
    log_info: Sequence[str] = (),
    registry: PathLike | Registry | None = None,
    plugins: Sequence[PathLike] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
    callbacks: Sequence[Callable[[Trial], object]] = (),
) -> Tuning:
    """Search until there are `trials` in all, and write the best as a preset."""
    _check_size(trials, seeds)
    load_plugins(plugins)
    optuna, metric = import_extra("optuna", "tune"), metric_named(metric)
    known = registry if isinstance(registry, Registry) else Registry([registry] if registry else [])
    fixed = merge_layers([Layer("settings", settings or {}), budget_layer(steps, episodes)])

    verdicts: dict[str, Verdict] = {}
    first = find_start(init_from)

    def configure(values: Mapping[str, Any]) -> RunConfig:
        merged = merge_layers([Layer("settings", fixed), Layer("the space", values)])
        return plan_run(
            agent,
            env,
            preset=preset,
            settings=merged,
            env_args=env_args,
            wrappers=wrappers,
            eval_env=eval_env,
            eval_env_args=eval_env_args,
            test_env=test_env,
            test_env_args=test_env_args,
            init_from=first,
            log_info=log_info,
            registry=known,
            verdicts=verdicts,
        )

    start = configure({})
    searched = _checked_space(space, start, fixed, configure)
    _check_metric(metric, start, searched)
    folder = StudyFolder(out or DEFAULT_PARENT / f"tune-{start.label}")
    _check_usable(folder)
    with closing(open_executor(jobs, scheduler)) as executor, claimed(folder.path), _quiet(optuna):
        if not folder.manifest_file.exists():
            folder.write_manifest(Manifest(name=MANIFEST_NAME, description="", groups=()))
        bench = _Bench(folder, executor, metric, start.all_args)
        search = optuna.create_study(
            direction="minimize" if metric_of(metric).lower_is_better else "maximize",
            sampler=optuna.samplers.TPESampler(seed=0),
        )
        ended: list[Trial] = []
        for number in range(1, trials + 1):
            asked = search.ask()
            trial = bench.try_out(number, searched.draw(asked), configure, seeds)
            if trial.score is None:  # the sampler steers away from pruned trials, not failed ones
                search.tell(asked, state=optuna.trial.TrialState.PRUNED)
            else:
                search.tell(asked, trial.score)
            ended.append(trial)
            for callback in callbacks:
                callback(trial)
        _write_trials(folder.path / TRIALS_FILE, ended)
        if all(trial.score is None for trial in ended):
            raise RunFailed(f"Every trial failed. The first: {ended[0].error}")
        best = ended[search.best_trial.number]
        tuned = configure(best.settings)
        overrides = _write_preset(folder.path / PRESET_FILE, tuned, known)
        chosen = flat_values(fixed) | best.settings  # a preset cannot change a head
        overrides |= {key: value for key, value in chosen.items() if key.startswith("heads.")}
        # Without evaluation, the search has gone by the usual test episodes.
        unseen = {
            FIRST_FINAL_SEED: (tuned.settings.evaluation.first_final_seed + CHECK_SEED) % 2**28
        }
        check = bench.check(configure(unseen), configure(best.settings | unseen), 2 * seeds)
    return Tuning(folder.path, folder.path / PRESET_FILE, overrides, best, ended, check)


class _Bench(NamedTuple):
    """Trains configs into one folder, and reads their scores back."""

    folder: StudyFolder
    executor: Executor
    metric: str
    env_args: Mapping[str, Any]

    def try_out(
        self,
        number: int,
        values: dict[str, Any],
        configure: Callable[[Mapping[str, Any]], RunConfig],
        seeds: int,
    ) -> Trial:
        try:
            config = configure(values)
        except InputError as error:  # values that are sound alone may not be so together
            return Trial(number, values, None, redacted(str(error), self.env_args))
        [row] = self._measure({"trial": config}, range(SEARCH_SEED, SEARCH_SEED + seeds)).rows
        if failures := [f"Seed {run.seed}: {run.error}" for run in row.runs if run.error]:
            return Trial(number, values, None, " ".join(failures))
        if (scores := row.values(self.metric, in_validation=True)).size < seeds:
            return Trial(number, values, None, f"Its runs have no {self.metric}.")
        return Trial(number, values, float(scores.mean()), None, _or_none(Moments.of(scores).se))

    def check(self, start: RunConfig, tuned: RunConfig, seeds: int) -> dict[str, Any]:
        """The best of many noisy scores flatters itself, so it is measured anew."""
        configs = {"start": start, "tuned": tuned}
        result = self._measure(configs, range(CHECK_SEED, CHECK_SEED + seeds))
        description = f"{start.agent.name} before and after tuning, on seeds unseen by the search"
        self.folder.write_manifest(
            Manifest(name=MANIFEST_NAME, description=description, groups=(result.group,))
        )
        # A mean over the runs that survived would flatter the side that lost some.
        before, after = (
            math.nan
            if row.failures_outside(self.metric)
            else Moments.of(row.values(self.metric)).mean
            for row in result.rows
        )
        p = statistics.compare(*(merits_of(row, self.metric) for row in result.rows))
        numbers = {"start": before, "tuned": after, "p": p} | {
            f"{row.row.label}_standard_error": Moments.of(row.values(self.metric)).se
            for row in result.rows
        }
        return {
            "metric": self.metric,
            "seeds": seeds,
            **{key: _or_none(value) for key, value in numbers.items()},
            "failed": [
                f"{row.row.label}, seed {run.seed}: {run.error}"
                for row in result.rows
                for run in row.runs
                if run.error
            ],
        }

    def _measure(self, configs: Mapping[str, RunConfig], seeds: range) -> GroupResult:
        rows = [(row_of(config, label, seeds), config) for label, config in configs.items()]
        group = group_of(env_title(rows[0][1].env), rows, [self.metric])
        jobs = (job for row, config in rows for job in jobs_of(row, config, group.title))
        distinct = {(job.cell, job.config.seed): job for job in jobs}
        train_missing(list(distinct.values()), self.folder, self.executor)
        return read_group(Source.within(self.folder, group))


def _or_none(number: float) -> float | None:
    return None if math.isnan(number) else number


def _check_size(trials: int, seeds: int) -> None:
    if min(trials, seeds) < 1:
        raise InputError("trials and seeds must each be at least 1.")
    if (runs := (trials + 4) * seeds) > MAX_RUNS:
        raise InputError(
            f"With its check, this makes {runs:,} runs: over {MAX_RUNS:,}, the limit. "
            "Use fewer trials or seeds."
        )


def _check_metric(metric: str, config: RunConfig, space: Space) -> None:
    if metric == "solved" and config.solved_at is None:
        raise InputError(f"{config.env.id} has no reward_threshold. Tune for another metric.")
    check_logged([metric], [config])
    if metric == "steps":
        raise InputError(
            "Every trial trains for the same steps, or the same episodes. Tune for another metric."
        )
    settings = config.settings
    varied = {key.partition(".")[0] for key in space.settings}
    if metric in ("mu", "mu_prime") and varied & {"steps", "episodes"}:
        raise InputError(f"{metric} grows with the budget, which the space varies. Choose another.")
    in_step = getattr(settings, settings.evaluation.unit) and settings.evaluation.every
    if metric == "mu_prime" and (not in_step or varied & {"evaluation", "warmup_steps"}):
        raise InputError(
            "mu_prime grows with the number of evaluations, which would differ between trials. "
            "Tune for another metric, or give evaluation.every in the budget's unit."
        )


def _check_usable(folder: StudyFolder) -> None:
    folder.check_usable()
    if folder.manifest_file.exists() and folder.read_manifest().name != MANIFEST_NAME:
        raise InputError(f"{folder.path} holds a study. Choose another folder.")


def _checked_space(
    reference: Reference | None,
    start: RunConfig,
    fixed: Mapping[str, Any],
    configure: Callable[[Mapping[str, Any]], RunConfig],
) -> Space:
    if reference is None:
        free = {k: v for k, v in default_dimensions(start).items() if not has_key(fixed, k)}
        if not free:
            raise InputError("Every setting that tuning would vary is set. Give a space.")
        return Space(settings=free)
    space = load_space(reference)
    for key in space.settings:
        if has_key(fixed, key):
            raise InputError(f"{key} is set, but the space varies it. Leave one out.")
    for values in space.extremes():
        try:
            configure(values)
        except InputError as error:
            raise InputError(f"The space has a value that cannot work: {error}") from error
    return space


def _write_trials(path: Path, trials: Sequence[Trial]) -> None:
    def cell(value: Any) -> Any:
        return json.dumps(value) if isinstance(value, dict | list) else value

    records = [
        {
            "trial": number,
            "score": score,
            **{k: cell(v) for k, v in values.items()},
            "error": error,
            "standard_error": se,
        }
        for number, values, score, error, se in trials
    ]
    write_file(path, as_csv(records).encode())


def _write_preset(path: Path, tuned: RunConfig, registry: Registry) -> dict[str, Any]:
    """Returns the settings that must be given beside it, because the agent's own win over it."""
    description = f"Tuned for {tuned.agent.name} on {env_title(tuned.env)}"
    values = tuned.settings.model_dump(mode="json", exclude_defaults=True)
    write_json(path, {"description": description, "extends": None, **values})
    wanted, got = (
        flat_values(settings.model_dump(mode="json"))
        for settings in (tuned.settings, registry.settings(tuned.agent, path))
    )
    return {key: value for key, value in wanted.items() if key not in got or got[key] != value}


@contextmanager
def _quiet(optuna: Any) -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
