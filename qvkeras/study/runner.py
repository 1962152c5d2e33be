"""Running a study: train what is missing, and keep each run as soon as it ends."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qvkeras.errors import InputError
from qvkeras.files import make_folder
from qvkeras.reports.study_folder import StudyFolder, read_summary
from qvkeras.runs.folder import RunFolder
from qvkeras.spec.plugins import load_plugins
from qvkeras.spec.registry import PathLike, Reference, Registry
from qvkeras.study.executors import Executor, open_executor
from qvkeras.study.folder import folder_for, needs_training, publish
from qvkeras.study.plan import Job, Plan, plan_study


class StudyStarted(NamedTuple):
    folder: Path
    total: int
    reused: int


class RunEnded(NamedTuple):
    name: str
    summary: dict[str, Any]  # has an `error` if the run failed


StudyCallback = Callable[[StudyStarted | RunEnded], object]


@dataclass(frozen=True)
class Study:
    """A study whose runs have all ended. `failed` gives the error of each that failed."""

    folder: Path
    trained: int
    reused: int
    failed: dict[str, str]

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def runs(self) -> list[dict[str, Any]]:
        """A record for each run, as in a report's `runs.csv`."""
        from qvkeras.reports.reading import read

        return read([self.folder]).data["runs"]

    def _repr_html_(self) -> str:
        from qvkeras.reports.pages import Opening, notebook_view
        from qvkeras.reports.reading import read

        reading = read([self.folder])
        return notebook_view(reading, Opening.of(reading))


def run_study(
    study: Reference,
    *,
    seeds: int | Sequence[int] | None = None,
    preset: str | Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    init_from: PathLike | None = None,
    log_info: Sequence[str] = (),
    registry: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
    callbacks: Sequence[StudyCallback] = (),
) -> Study:
    """Train the runs that the study's folder lacks. `study` is a name, a path or a dict."""
    load_plugins(plugins)
    plan = plan_study(
        study,
        seeds=seeds,
        preset=preset,
        settings=settings,
        steps=steps,
        episodes=episodes,
        init_from=init_from,
        log_info=log_info,
        registry=Registry([registry] if registry else []),
    )
    return carry_out(plan, jobs=jobs, scheduler=scheduler, out=out, callbacks=callbacks)


def carry_out(
    plan: Plan,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
    callbacks: Sequence[StudyCallback] = (),
) -> Study:
    """`run_study`, from a plan."""
    folder = folder_for(plan.manifest.name, out)
    with closing(open_executor(jobs, scheduler)) as executor, claimed(folder.path):
        folder.write_manifest(plan.manifest)
        trained = train_missing(plan.jobs, folder, executor, callbacks)
    summaries = {job.name: read_summary(folder.run(job.cell, job.config.seed)) for job in plan.jobs}
    failed = {name: s["error"] for name, s in summaries.items() if s and s.get("error")}
    return Study(folder.path, trained, len(plan.jobs) - trained, failed)


def train_missing(
    jobs: Sequence[Job],
    folder: StudyFolder,
    executor: Executor,
    callbacks: Sequence[StudyCallback] = (),
) -> int:
    """Returns how many runs it trained."""
    missing = [job for job in jobs if needs_training(folder.run(job.cell, job.config.seed))]
    for callback in callbacks:
        callback(StudyStarted(folder.path, len(jobs), len(jobs) - len(missing)))
    for index, files in executor.train([job.config for job in missing]):
        job = missing[index]
        summary = publish(folder.run(job.cell, job.config.seed), files)
        for callback in callbacks:
            callback(RunEnded(job.name, summary))
    return len(missing)


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Be a folder's only writer. A new one goes again if a worker refuses the first run."""
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    make_folder(path)
    with RunFolder(path).locked():
        try:
            yield
        except InputError:
            if made and not StudyFolder(path).runs.exists():
                shutil.rmtree(path, ignore_errors=True)
                for parent in made[1:]:
                    if not any(parent.iterdir()):
                        parent.rmdir()
            raise
