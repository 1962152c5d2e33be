import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qvkeras.errors import InputError
from qvkeras.rules.target import TARGETS
from qvkeras.spec.equations import equations, return_equations
from qvkeras.spec.layering import Layer
from qvkeras.spec.registry import BUILT_IN, Registry
from qvkeras.spec.schema import agent_schema, preset_schema

Q, V = {"type": "q", "target": "max_q"}, {"type": "v", "target": "v"}
DQV_MAX2 = (BUILT_IN / "agents/dqv_max2.json").read_text()


def load(content, name="mine.json"):
    content = json.dumps(content) if isinstance(content, dict) else content
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Registry().agent(name)


def shown(spec, preset="thesis", **overrides):
    """The equations of the updates, then those of their returns."""
    resolved = Registry().settings(spec, preset, [Layer("--set", overrides)])
    return equations(spec, resolved) + return_equations(spec, resolved)


@pytest.mark.parametrize(("kind", "schema"), [("agent", agent_schema), ("preset", preset_schema)])
def test_shipped_schemas_are_current_and_accept_the_shipped_files(kind, schema):
    shipped = json.loads((BUILT_IN / f"schemas/{kind}.json").read_text())
    assert shipped == json.loads(json.dumps(schema())), "run: make schemas"
    for path in (BUILT_IN / f"{kind}s").glob("*.json"):
        jsonschema.validate(json.loads(path.read_text()), shipped)


@pytest.mark.parametrize(
    "spec", [{}, {"heads": {"q": {"type": "q"}}}, {"heads": {"q": Q | {"target": "the best"}}}]
)
def test_the_schema_refuses_broken_specs(spec):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec, agent_schema())


def test_every_built_in_agent_works_with_every_preset():
    registry = Registry()
    for name in registry.files("agents"):
        spec = registry.agent(name)
        assert spec.name == name
        assert all(registry.settings(spec, preset).gamma for preset in registry.files("presets"))


def test_equations_follow_the_spec():
    assert shown(Registry().agent("DQV-Max2"), target_network={"period": 9}) == [
        "w Q(s, a) + (1 − w) V(s) ← r + γ max Q⁻(s', ·)",
        "Q(s, a) ← r + γ V(s')",
    ]
    twins = load({"heads": {"a": Q | {"from": "b"}, "b": Q | {"from": "a"}}, "act_with": "a"})
    assert shown(twins)[0] == "Q[a](s, a) ← r + γ max Q[b](s', ·)"


def test_equations_show_the_return_that_the_settings_give():
    settings = {"trace_lambda": 0.5, "n_step_cut": True, "target_network": None}
    assert shown(Registry().agent("dqv_max"), **settings) == [
        "V(s) ← G[v]",
        "Q(s, a) ← G[q]",
        "G[v] = r + γ ((1 − c) max Q(s', ·) + c G'[q]),  "
        "c = 0.5 if the next action is greedy, else 0",
        "G[q] = r + γ ((1 − c) V(s') + c G'[v]),  c = 0.5",
    ]


@pytest.mark.parametrize(
    "content",
    [
        DQV_MAX2.encode("utf-8-sig"),
        DQV_MAX2.encode("utf-16"),
        DQV_MAX2.replace("\n", "\r\n"),
        DQV_MAX2.replace("w_mixed", "W-Mixed").replace('"type": "q"', '"type": "Q"'),
        json.dumps(json.loads(DQV_MAX2), sort_keys=True),
        json.loads(DQV_MAX2) | {"$schema": "agent.json"},
    ],
    ids=["BOM", "UTF-16", "CRLF", "letter case", "key order", "$schema"],
)
def test_files_as_people_save_them(content):
    assert load(content).model_dump_json() == Registry().agent("dqv_max2").model_dump_json()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"heeds": {}}, "heeds: unknown key. Did you mean 'heads'"),
        ({"heads": {"q": Q | {"target": "maxq"}}}, "heads.q.target: .* Did you mean 'max_q'"),
        ({"heads": {"q": {"type": "q"}}}, "heads.q.target: is missing"),
        ({"heads": {"v": V}}, "heads: needs a Q or dueling head"),
        ({"heads": {"q": Q | {"target": "v"}}}, "heads.q: needs a V head"),
        ({"heads": {"q": Q | {"from": "v"}, "v": V}}, "heads.q.from: 'v' is not a Q"),
        ({"heads": {"a": Q, "b": Q}}, "act_with: must name one"),
        ({"heads": {"q": Q | {"target": "double_q"}}}, "heads.q.target_network: must be true"),
        ({"heads": {"q": Q | {"target": "greedy_q"}}}, "for V heads only"),
        ({"heads": {"q": Q, "v": V | {"target": "w_mixed"}}}, "heads.v.base: w_mixed needs a base"),
        ({"heads": {"q": Q | {"aggregation": "max"}}}, "dueling heads only"),
        ({"heads": {"q": Q, "v": V}, "update_order": ["q"]}, "update_order: must list each once"),
        ({"heads": {"q": Q}, "settings": {"gama": 1}}, "gama: unknown key. Did you mean 'gamma'"),
        ({"heads": {"q": Q}, "name": "a\x1b[2J"}, "name: must be one line of visible text"),
        ({"heads": {f"q{n}": Q for n in range(9)}}, "at most 8"),
        ({"extends": "dqnn"}, "extends: There is no agent named 'dqnn'. Did you mean 'dqn'"),
        ({"extends": "mine.json"}, "goes in a circle"),
        ('{"heads": {}, "heads": {}}', "'heads' appears twice"),
        ('{"heads": {},}', "line 1, column 14: not valid JSON"),
        ("[]", "must hold one JSON object"),
        ('{"name": "é"}'.encode("cp1252"), "Save it as UTF-8"),
        pytest.param('{"a":' * 20 + "1" + "}" * 20, "limit of 16 levels", id="deep"),
        pytest.param("[" * 100_000, "limit of 16 levels", id="very deep"),
        pytest.param(" " * 300_000 + "{}", "limit of 256 KB", id="large"),
    ],
)
def test_a_bad_spec_is_refused_with_file_place_and_mend(content, message):
    with pytest.raises(InputError, match=f"^mine.json: .*{message}"):
        load(content)


def test_extends_merges_heads_and_drops_what_no_longer_applies():
    Path("lab").mkdir()
    load({"extends": "dqv_max2", "settings": {"gamma": 0.5, "network.hidden": 8}}, "lab/base.json")
    changes = {"v": {"target": "greedy_q"}, "q": {"type": "dueling"}}
    spec = load(
        {"extends": "base.json", "heads": changes, "settings": {"gamma": 0.7}}, "lab/b.json"
    )
    assert (spec.name, spec.heads["v"].base, spec.heads["q"].target) == ("b", None, "v")
    assert spec.settings == {"gamma": 0.7, "network": {"hidden": 8}}
    only_q = load({"extends": "dqv", "heads": {"v": None, "q": {"target": "sarsa"}}})
    assert list(only_q.heads) == ["q"]


def test_a_registry_folder_adds_names_and_never_silently_shadows_one(monkeypatch):
    Path("lab").mkdir()
    monkeypatch.setenv("QVKERAS_REGISTRY", "lab")
    load({"extends": "dqv"}, "lab/My-Idea.JSON")
    assert Registry().agent("my_idea").name == "My-Idea"
    load({"heads": {"q": Q}}, "lab/dqn.json")
    with pytest.raises(InputError, match="Two files answer to 'dqn'"):
        Registry().agent("dqn")


names = st.sampled_from(["a", "b", "c"])
heads = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["q", "v", "dueling"]),
        "target": st.sampled_from([*TARGETS, "w_mixed"]),
    },
    optional={
        "from": names,
        "base": st.sampled_from(list(TARGETS)),
        "target_network": st.booleans(),
    },
)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | names,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)
specs = st.fixed_dictionaries(
    {"heads": st.dictionaries(names, heads | junk) | junk},
    optional=dict.fromkeys(["act_with", "update_order", "settings", "extends", "name"], junk),
) | st.fixed_dictionaries({"heads": st.dictionaries(names, heads, max_size=2)})


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(specs)
def test_any_spec_is_either_refused_clearly_or_complete(document):
    try:
        spec = Registry().agent(document)
    except InputError as error:
        assert str(error).startswith("the agent: ")
    else:
        assert len(shown(spec)) == len(spec.heads)
        lines = shown(spec, n_step=3)
        updates, returns = lines[: len(spec.heads)], lines[len(spec.heads) :]
        assert sum("G[" in line for line in updates) == len(returns)
        if all(head.rule.sampled_by for head in spec.heads.values()):
            assert len(returns) == sum(not head.rule.same_state for head in spec.heads.values())
        assert Registry().agent(spec.model_dump(mode="json")) == spec
