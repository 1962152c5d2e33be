"""Each head's update as an equation, derived from the spec."""

from qvkeras.spec.agent import W_MIXED, AgentSpec


def equations(spec: AgentSpec) -> list[str]:
    """One line a head, in update order. A raised minus marks a lagging copy."""
    return [_equation(spec, name) for name in spec.order]


def _equation(spec: AgentSpec, name: str) -> str:
    head, source = spec.heads[name], spec.source_of(name)
    online = _symbol(spec, source)
    read = online + "⁻" * spec.heads[source].target_network
    target = head.rule.equation.format(read=read, online=online)
    own = _symbol(spec, name) + ("(s)" if head.kind == "v" else "(s, a)")
    if head.target != W_MIXED:
        return f"{own} ← {target}"
    blend = f"w {_symbol(spec, spec.mixed_with(name))}(s, a) + (1 − w) {own}"
    if head.form == "classical":
        return f"{own} ← {own} + {target} − [{blend}]"
    return f"{blend} ← {target}"


def _symbol(spec: AgentSpec, name: str) -> str:
    kind = spec.heads[name].kind
    return kind.upper() if len(spec.heads_of(kind)) == 1 else f"{kind.upper()}[{name}]"
