"""Which runs may train side by side. Threads stand in for the workers."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from study_fixtures import TINY, made_up_files, tiny_study

from qvkeras import run_study
from qvkeras.runs.config import RunConfig


class Workers:
    """Notes, as each run starts, every run under way: its environment and the GPU that it sees."""

    def __init__(self):
        self.running, self.moments = [], []

    def train(self, gpu, config_json):
        config = RunConfig.model_validate_json(config_json)
        self.running.append(run := (config.env.id, gpu))
        self.moments.append(list(self.running))
        time.sleep(0.15)
        self.running.remove(run)
        return made_up_files(config, 1)

    def most_at_once(self, run):
        return max(moment.count(run) for moment in self.moments)


WORKERS = Workers()


def train_on_dask(config_json, *_):
    return WORKERS.train(None, config_json)


@pytest.fixture
def workers(monkeypatch):
    class Pool(ThreadPoolExecutor):
        def __init__(self, env, **_):
            super().__init__(1)
            self.gpu = env.get("CUDA_VISIBLE_DEVICES")

        def submit(self, _, config_json, survey):
            return super().submit(WORKERS.train, self.gpu, config_json)

        def shutdown(self, **_):
            super().shutdown()

    WORKERS.moments.clear()
    monkeypatch.setattr("loky.ProcessPoolExecutor", Pool)
    monkeypatch.setattr("qvkeras.study.cluster.train_in_child", train_on_dask)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    pretend_gpus(monkeypatch, "")
    return WORKERS


def pretend_gpus(monkeypatch, listed):
    def run(words, *others, real=subprocess.run, **options):
        if words[0] == "nvidia-smi":
            return subprocess.CompletedProcess(words, 0, listed)
        return real(words, *others, **options)

    monkeypatch.setattr(subprocess, "run", run)


@pytest.mark.parametrize(("allowed", "used"), [(None, ["GPU-a", "GPU-b"]), ("1", ["1"])])
def test_each_gpu_trains_one_run_and_small_runs_see_none(workers, monkeypatch, allowed, used):
    pretend_gpus(monkeypatch, "GPU-a\nGPU-b\n")
    if allowed:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    study = run_study(tiny_study(grid={"network.hidden": [[8], [999, 999]]}, seeds=4), jobs=6)
    assert (study.trained, study.failed) == (8, {})
    assert {gpu for moment in workers.moments for _, gpu in moment} == {*used, "-1"}
    assert {workers.most_at_once(("CartPole-v1", gpu)) for gpu in used} == {1}


@pytest.mark.parametrize("on_dask", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_runs_of_a_single_env_take_turns(workers, on_dask):
    envs, grid = ["CartPole-v1", "Acrobot-v1"], {"single_env": [True, False]}
    study = tiny_study(envs=envs, grid=grid, settings=TINY)
    if on_dask:
        from distributed import LocalCluster

        options = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(protocol="tcp", n_workers=1, threads_per_worker=4, **options) as cluster:
            ended = run_study(study, scheduler=cluster.scheduler_address)
    else:
        ended = run_study(study, jobs=4)
    assert (ended.trained, ended.failed) == (8, {})
    assert [workers.most_at_once((env, None)) for env in envs] == [1, 1]
    assert max(map(len, workers.moments)) == 2
