"""An agent's updates as equations, derived from its spec and settings."""

from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.settings import Settings


def equations(spec: AgentSpec, settings: Settings) -> list[str]:
    """One line a head, in update order. A raised minus marks a lagging copy."""
    lines = []
    for name in spec.order:
        head = spec.heads[name]
        own = _symbol(spec, name) + ("(s)" if head.kind == "v" else "(s, a)")
        q = f"{_symbol(spec, spec.mixed_with(name))}(s, a)" if head.is_mixed else ""
        target = f"G[{name}]" if _is_long(spec, settings, name) else _target(spec, settings, name)
        lines.append(head.prediction.equation.format(own=own, q=q, target=target))
    return lines


def return_equations(spec: AgentSpec, settings: Settings) -> list[str]:
    """What each G in `equations` stands for. There is none under one-step returns."""
    lines = []
    for name in spec.order:
        if _is_long(spec, settings, name):
            target = _target(spec, settings, name)
            following, on_policy = spec.continuation(name)
            trace = f"c = {settings.trace:g}"
            if settings.n_step_cut and not on_policy:
                trace += " if the next action is greedy, else 0"
            if spec.heads[name].rule.sampled_by:
                reward, _, bootstrap = target.partition("γ ")
                target = f"{reward}γ ((1 − c) {bootstrap} + c G'[{following}])"
            else:
                own = "(s')" if spec.heads[name].kind == "v" else "(s', a')"
                target += f" + γ c (G'[{name}] − {_read(spec, settings, name)}{own})"
            lines.append(f"G[{name}] = {target},  {trace}")
    return lines


def _is_long(spec: AgentSpec, settings: Settings, name: str) -> bool:
    return len(spec.chain(name, settings.n_step)) > 1


def _target(spec: AgentSpec, settings: Settings, name: str) -> str:
    online = _symbol(spec, spec.source_of(name))
    equation = spec.heads[name].rule.equation  # a user's may hold other braces
    return equation.replace("{read}", _read(spec, settings, name)).replace("{online}", online)


def _read(spec: AgentSpec, settings: Settings, name: str) -> str:
    source = spec.source_of(name)
    lags = settings.target_network and source in spec.lagging
    return f"{_symbol(spec, source)}⁻" if lags else _symbol(spec, source)


def _symbol(spec: AgentSpec, name: str) -> str:
    kind = spec.heads[name].kind
    return kind.upper() if len(spec.heads_of(kind)) == 1 else f"{kind.upper()}[{name}]"
