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
            reward, _, bootstrap = _target(spec, settings, name).partition("γ ")
            following, on_policy = spec.continuation(name)
            trace = f"c = {settings.trace:g}"
            if settings.n_step_cut and not on_policy:
                trace += " if the next action is greedy, else 0"
            lines.append(
                f"G[{name}] = {reward}γ ((1 − c) {bootstrap} + c G'[{following}]),  {trace}"
            )
    return lines


def _is_long(spec: AgentSpec, settings: Settings, name: str) -> bool:
    return settings.n_step > 1 and not spec.heads[name].rule.same_state


def _target(spec: AgentSpec, settings: Settings, name: str) -> str:
    source = spec.source_of(name)
    online = _symbol(spec, source)
    lags = settings.target_network and source in spec.lagging
    return spec.heads[name].rule.equation.format(
        read=f"{online}⁻" if lags else online, online=online
    )


def _symbol(spec: AgentSpec, name: str) -> str:
    kind = spec.heads[name].kind
    return kind.upper() if len(spec.heads_of(kind)) == 1 else f"{kind.upper()}[{name}]"
