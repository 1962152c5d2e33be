"""`qvkeras agents`: looking at specs and writing new ones."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qvkeras.cli import options
from qvkeras.cli.output import complain, console, print_json, visible
from qvkeras.errors import InputError
from qvkeras.files import slug
from qvkeras.spec.documents import Document

if TYPE_CHECKING:
    from qvkeras.spec.registry import Registry


@click.group()
def agents() -> None:
    """List, explain, write and check agent specs."""


@agents.command("list")
@options.registry
@options.plugins
@options.as_json
def list_agents(registry_folders: tuple[Path, ...], as_json: bool) -> None:
    """List the agents that --agent takes by name."""
    from rich.table import Table

    from qvkeras.spec.registry import Registry

    registry, descriptions = Registry(registry_folders), {}
    for name in sorted(registry.files("agents")):
        try:
            descriptions[name] = registry.agent(name).description
        except InputError as error:  # one broken file must not hide the rest
            descriptions[name] = f"Not usable: {error}"
    if as_json:
        print_json({"agents": [{"name": n, "description": d} for n, d in descriptions.items()]})
        return
    table = Table("Agent", "Description", box=None, pad_edge=False)
    for row in descriptions.items():
        table.add_row(*map(visible, row))
    console().print(table)


@agents.command()
@click.argument("agent")
@options.preset
@options.settings
@options.registry
@options.plugins
@options.as_json
def show(
    agent: str,
    preset: str | None,
    settings: Document,
    registry_folders: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Print each head's update as an equation, with the return that its preset gives it."""
    from qvkeras.spec.equations import equations, return_equations
    from qvkeras.spec.layering import Layer
    from qvkeras.spec.registry import Registry, with_head_settings
    from qvkeras.spec.schedule import extremes

    registry = Registry(registry_folders)
    spec, settings = with_head_settings(registry.agent(agent), settings)
    preset = preset or spec.preset or "default"
    resolved = registry.settings(spec, preset, [Layer("settings", settings)])
    if as_json:
        print_json(spec.model_dump(mode="json", exclude_defaults=True))
        return
    lines = [": ".join(filter(None, [spec.name, spec.description])), ""]
    for name, equation in zip(spec.order, equations(spec, resolved), strict=True):
        head = spec.heads[name]
        traits = ["dueling", head.aggregation or "mean"] if head.type == "dueling" else []
        if head.distribution:
            traits += [head.distribution.type, f"{head.distribution.atoms} atoms"]
        label = f"{name} ({', '.join(traits)})" if traits else name
        for key, value in (head.rule.parameters | head.parameters).items():
            equation += f", {key} {value:g}"
        if head.is_mixed and isinstance(resolved.q_weight, float):
            equation += f", w {resolved.q_weight:g}"
        if head.penalty:
            equation += f", penalty {head.penalty:g}"
        if head.learning_rate_factor != 1:
            equation += f", at {head.learning_rate_factor:g} times the learning rate"
        lines.append(f"  {label}:  {equation}")
    if returns := return_equations(spec, resolved):
        lines += ["", f"The return under the preset {preset}:", ""]
        lines += [f"  {equation}" for equation in returns]
        ends = f"It is left out after {resolved.n_step} rewards, and where an episode ends."
        if resolved.n_step_limit:
            ends += f" n_step_limit lowers that to {extremes(resolved.n_step_limit)[0]:g}."
        lines += ["", f"G' is the next step's return. {ends}"]
    lines += ["", f"Updates in that order, and acts with {spec.actor}. ← is a step toward."]
    if spec.lagging and resolved.target_network:
        lines.append("⁻ marks a lagging copy.")
    if spec.settings:
        lines.append(f"Settings: {json.dumps(spec.settings)}")
    click.echo(visible("\n".join(lines)))


@agents.command()
@click.argument("name")
@click.option("--from", "parent", default="dqn", show_default=True, help="The agent to copy.")
@options.registry
@options.plugins
def new(name: str, parent: str, registry_folders: tuple[Path, ...]) -> None:
    """Write NAME.json, here or in the first --registry folder, ready to edit."""
    from qvkeras.spec.registry import Registry

    registry, name = Registry(registry_folders), name.removesuffix(".json")
    if slug(name) != name:
        raise InputError(f"{name!r} cannot name a file. Use up to 60 letters, digits, - and _.")
    if registry.knows("agents", name):
        raise InputError(f"There is already an agent named {name!r}. Choose another name.")
    spec = registry.agent(parent)
    document = spec.model_dump(mode="json", exclude_defaults=True)
    document |= {"name": name, "description": f"A variant of {spec.name}"}
    path = (registry.folders or [Path()])[0] / f"{name}.json"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(json.dumps(document, indent=2) + "\n")
    except FileExistsError:
        raise InputError(f"{path} exists already. Choose another name.") from None
    click.echo(
        visible(f"Wrote {path}. Edit it, then: qvkeras run --agent {path} --env CartPole-v1")
    )


@agents.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@options.registry
@options.plugins
def validate(files: tuple[str, ...], registry_folders: tuple[Path, ...]) -> None:
    """Check specs without training."""
    from qvkeras.spec.registry import Registry

    registry, failed = Registry(registry_folders), False
    for file in files:
        try:
            registry.agent(file)
            click.echo(visible(f"{file}: valid"))
        except InputError as error:
            kind = _other_kind(file, registry)
            cause = f"{file} is {kind}. This command checks agent specs." if kind else error
            complain(f"Error: {cause}")
            failed = True
    if failed:
        click.get_current_context().exit(2)


def _other_kind(reference: str, registry: "Registry") -> str | None:
    """What a document that is no agent is instead, and how to check that."""
    from qvkeras.spec.documents import read_document
    from qvkeras.spec.settings import Settings

    preset = "a preset, which `qvkeras run --preset` checks before it trains"
    study = "a study, which `qvkeras study --dry-run` checks"
    try:
        document = read_document(registry.locate("agents", reference))
    except InputError:
        if registry.knows("presets", reference):
            return preset
        return study if registry.knows("studies", reference) else None
    parent = str(document.get("extends") or "")
    if "heads" in document or registry.knows("agents", parent):
        return None
    if document.keys() & {"agents", "envs"}:
        return study
    has_settings = any(key.partition(".")[0] in Settings.model_fields for key in document)
    return preset if has_settings or registry.knows("presets", parent) else None


@agents.command()
def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    from qvkeras.spec.schema import agent_schema

    print_json(agent_schema())


COMMANDS = [agents]
