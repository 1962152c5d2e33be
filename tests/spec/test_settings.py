from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from qvkeras.errors import InputError
from qvkeras.spec.documents import parse_assignments
from qvkeras.spec.layering import Layer
from qvkeras.spec.registry import Registry
from qvkeras.spec.settings import Settings
from qvkeras.spec.settling import with_whole_trace


def resolve(*assignments, agent="dqv2", preset="thesis"):
    registry, overrides = Registry(), parse_assignments(assignments, "--set")
    return registry.settings(registry.agent(agent), preset, [Layer("--set", overrides)])


def test_later_layers_win():
    assert resolve().replay.type == "uniform"
    assert resolve(agent="sarsa").replay.type == "none"
    settings = resolve("replay.type=Prioritized", agent="sarsa")
    assert (settings.replay.type, settings.replay.capacity) == ("prioritized", 65536)


def test_setting_one_of_two_alternatives_withdraws_the_other():
    assert resolve("steps=1e3").episodes is None
    assert resolve("target_network.period=7", preset="keras_rl").target_network.tau is None
    assert resolve("exploration.epsilon.over=50").exploration.epsilon.decay is None
    assert resolve("optimizer.name=sgd").optimizer.model_dump() == {
        "name": "sgd",
        "learning_rate": 1e-3,
    }


def test_a_trace_makes_returns_as_long_as_it_needs_unless_their_length_is_given():
    assert resolve("trace_lambda=0.5", preset="default").n_step == 7  # 0.5⁷ < 1% < 0.5⁶
    assert resolve("trace_lambda=0", preset="default").n_step == 1
    assert resolve("trace_lambda=0.5", "n_step=2").n_step == 2
    assert resolve("replay.rollout_steps=20", preset="parallel").n_step == 20
    assert resolve("n_step=4", preset="parallel").trace_lambda is None


@pytest.mark.parametrize("text", ["[8, 4]", "8,4", "(8, 4)"])
def test_layer_widths_as_people_type_them(text):
    assert resolve(f"network.hidden={text}").network.hidden == (8, 4)


def test_a_users_preset_starts_from_the_default():
    Path("mine.json").write_text('{"gamma": 0.5}', encoding="utf-16")
    assert resolve(preset="mine.json") == resolve("gamma=0.5", preset="default")


def test_a_presets_section_for_online_agents_is_part_of_its_own_layer():
    preset = {"extends": "thesis", "n_step": 2, "without_replay": {"n_step": 7}}
    assert resolve(preset=preset).n_step == 2
    assert resolve(agent="sarsa", preset=preset).n_step == 7
    assert resolve("replay.type=none", preset=preset).n_step == 7
    assert resolve("n_step=4", agent="sarsa", preset=preset).n_step == 4
    assert resolve(agent="q_learning", preset=preset).n_step == 1


@pytest.mark.parametrize("preset", ["thesis", "keras_rl"])
def test_paper_presets_take_nothing_from_the_default(preset):
    assert [layer.source for layer in Registry().preset(preset)] == [f"preset {preset}"]
    assert resolve(preset=preset).num_envs == 1


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("gamma", "KEY=VALUE"),
        ("gamma=1.5", "--set: gamma: .*less than or equal to 1, not 1.5"),
        ("gamma=NaN", "gamma: .*finite"),
        ("batch_size=true", "batch_size: must be a number"),
        ("network.hiden=[3]", "network.hiden: unknown key. Did you mean 'hidden'"),
        ("network.hidden=[5000]", "network.hidden.0: .*4096"),
        ("network.hidden=" + "4096," * 4 + "4096", "the limit"),
        ("exploration.epsilon=2", "exploration.epsilon: must stay between 0 and 1"),
        ("q_weight.start=0", "q_weight.end: is missing"),
        ("q_weight=1", "no gradient"),
        ("replay.capacity=3", "at least batch_size"),
        ("num_envs=0", "num_envs: .*1"),
        ("num_envs=many", "num_envs: .*auto"),
        ("trace_lambda=1.5", "trace_lambda: .*less than or equal to 1"),
        ("replay=3", "replay: must be an object"),
        ("optimizer.learning_rate=0", "must be above 0"),
        ("a." * 30 + "b=1", "limit of 16"),
    ],
)
def test_a_bad_setting_names_its_place_and_cause(assignment, message):
    with pytest.raises(InputError, match=message):
        resolve(assignment)


def test_the_faulty_layer_is_named():
    Path("mine.json").write_text('{"replay": {"capacity": -1}}')
    with pytest.raises(InputError, match=r"^mine.json: replay.capacity"):
        resolve("replay.type=uniform", preset="mine.json")


sizes = st.integers(1, 40)
layouts = st.fixed_dictionaries(
    {"replay.type": st.sampled_from(["uniform", "prioritized", "rollout", "none"])},
    optional={
        **dict.fromkeys(["num_envs", "n_step", "batch_size", "train_every"], sizes),
        **dict.fromkeys(["replay.capacity", "warmup_steps"], st.integers(0, 200)),
        **dict.fromkeys(["replay.rollout_steps", "replay.epochs"], sizes),
        "trace_lambda": st.floats(-0.1, 1.1),
    },
)


@hypothesis_settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(layouts)
def test_any_layout_is_refused_clearly_or_learns_on_time_and_is_stored_whole(layout):
    try:
        settings = resolve(*(f"{key}={value}" for key, value in layout.items()), preset="default")
    except InputError as error:
        assert any(f"{key}: " in str(error) for key in ("replay.capacity", "trace_lambda"))
        return
    first, period = settings.first_update, settings.learning_period
    assert first >= settings.warmup_steps
    steps = range(max(1, first - period), first + period + 1)
    assert [step for step in steps if settings.learns_at(step)] == [first, first + period]
    stored = Settings.model_validate_json(settings.model_dump_json())
    assert with_whole_trace(stored).model_dump() == settings.model_dump()
