"""Making a worker run the code that a study was planned with, or else refuse the run."""

import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import cloudpickle

from qvkeras.envs.source import EnvSource
from qvkeras.errors import RunFailed
from qvkeras.rules.target import TARGETS
from qvkeras.runs.code import Survey
from qvkeras.runs.code.learning import learning_digest
from qvkeras.runs.code.modules import Module, locate
from qvkeras.runs.code.named_files import fingerprint, modified_at
from qvkeras.runs.code.objects import Description
from qvkeras.runs.code.packages import release_of
from qvkeras.runs.code.survey import describe_registration, places_of


class _Loader(SourceFileLoader):
    """Runs the planned source, whatever the file or its bytecode now holds."""

    source: bytes

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.source, self.path)


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (module := self.modules.get(fullname)) is None:
            return None
        spec = ModuleSpec(fullname, None)
        if module.file:
            loader = _Loader(fullname, str(module.file))
            loader.source = module.source
            spec = ModuleSpec(fullname, loader, origin=loader.path)
            spec.has_location = True
        if module.folders:
            spec.submodule_search_locations = list(map(str, module.folders))
        return spec


_finder = _Finder()


def adopt(survey: Survey, envs: Sequence[EnvSource]) -> None:
    """Import the user's modules from the survey from now on. Raises if anything else differs."""
    if survey.learning != learning_digest():
        raise _refusal("qvkeras")
    for env in envs:
        if env.folder and env.folder not in sys.path:
            sys.path.append(env.folder)
    for name, release in survey.packages.items():
        if (here := release_of(name)) != release:
            raise _refusal(f"{name} ({here or 'missing'}, not {release})")
    for name, module in sorted(survey.modules.items(), reverse=True):
        if name in _finder.modules or name == "__main__":
            continue
        own = locate(name)
        if module.is_compiled or name.startswith("qvkeras."):
            if own is None or own.read().source != module.source:
                raise _refusal(name)
        elif own and bool(own.file) == bool(module.file) and not own.is_compiled:
            # It keeps its place on this machine, where it may look for its data.
            _finder.modules[name] = own._replace(source=module.source)
        else:
            _finder.modules[name] = module
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if describe_registration(envs, Description()) != survey.registration:
        raise _refusal(f"registration of {envs[0].label}")
    TARGETS.update(cloudpickle.loads(survey.pickled_rules))


class FileWatch:
    """Checks the environment's data files, but for those that the run itself writes."""

    def __init__(self, survey: Survey, env: EnvSource) -> None:
        places = places_of(env, _finder.modules.values())
        planned = {(file.path, file.fingerprint) for file in survey.files}
        self._differing: dict[Path, int | None] = {}
        for file in survey.files:
            copies = {(place / file.path).absolute() for place in places}
            for path in list(filter(Path.exists, copies)) or [file.path]:
                if (file.path, fingerprint(path, file.by_content)) not in planned:
                    self._differing[path] = modified_at(path)

    def check(self) -> None:
        for path, before in self._differing.items():
            if modified_at(path) == before:
                raise _refusal(f"file {path.name}")


def _refusal(what: str) -> RunFailed:
    return RunFailed(
        f"The worker's {what} differs from what the study was planned with, so this run does not "
        "count. Make them the same, and run the study again."
    )
