"""The agent spec: which heads exist, and what each one learns."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from qvkeras.errors import suggest
from qvkeras.rules.predictions import OWN_VALUE, W_MIXED_FORMS, Prediction
from qvkeras.rules.target import NAME, TARGETS, W_MIXED, Target
from qvkeras.spec.distribution import DistributionSpec
from qvkeras.spec.model import NUMERIC, Location, Model, Name, Number, Problem, choice, fold

MAX_HEADS = 8

HeadName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,31}$")]
# Any name, since a stored spec must open without the plug-in that it was trained with.
TargetName = Annotated[
    str,
    Field(pattern=f"^{NAME}$", examples=[*TARGETS, W_MIXED]),
    BeforeValidator(lambda name: fold(name) if isinstance(name, str) else name),
]


class Head(Model):
    type: Annotated[str, choice("q", "v", "dueling")] = Field(description="What the head predicts.")
    target: TargetName = Field(description="What it learns from.")
    source: str | None = Field(None, alias="from", description="The head that the target reads.")
    parameters: dict[str, Number] = Field({}, description="The target's own numbers.")
    distribution: DistributionSpec | None = Field(None, description="Default: one number.")
    target_network: bool = Field(False, description="Keep a lagging copy for targets to read.")
    learning_rate_factor: Annotated[float, Field(gt=0), NUMERIC] = Field(
        1.0, description="Multiplies optimizer.learning_rate for this head."
    )
    aggregation: Annotated[str, choice("mean", "max", "sum")] | None = Field(
        None, description="Dueling only: how value and advantage combine. Default: mean."
    )
    penalty: Annotated[float, Field(gt=0), NUMERIC] | None = Field(
        None, description="Dueling only: this times ½ (V² + Σ A²) is added to the loss."
    )
    base: TargetName | None = Field(
        None, description="w_mixed only: the target that the blend is moved toward."
    )
    mix_with: str | None = Field(None, description="w_mixed only: the Q head in the blend.")
    form: Annotated[str, choice(*W_MIXED_FORMS)] | None = Field(
        None, description="w_mixed only: classical drops the factor 1 - w from the step."
    )

    @property
    def kind(self) -> str:
        """'v' for one value a state, 'q' for one an action."""
        return "v" if self.type == "v" else "q"

    @property
    def rule(self) -> Target:
        return TARGETS[self.base or self.target]

    @property
    def has_own_target(self) -> bool:
        """From a plug-in, whether or not this process has loaded it."""
        rule = TARGETS.get(self.base or self.target)
        return rule is None or not rule.is_built_in

    @property
    def rule_key(self) -> tuple[object, ...]:
        """Equal for heads that apply the same rule alike."""
        return self.base or self.target, *sorted(self.parameters.items())

    @property
    def learns_distribution(self) -> bool:
        return self.distribution is not None and self.distribution.is_of_returns

    @property
    def is_mixed(self) -> bool:
        return self.target == W_MIXED

    @property
    def prediction(self) -> Prediction:
        return W_MIXED_FORMS[self.form or "loss"] if self.is_mixed else OWN_VALUE

    @model_validator(mode="after")
    def _check_fields_fit(self) -> Self:
        mixed = self.is_mixed
        if mixed and self.base is None:
            raise Problem(("base",), f"w_mixed needs a base target. {suggest('', TARGETS)}")
        for field in ("base", "mix_with", "form"):
            if not mixed and getattr(self, field) is not None:
                raise Problem((field,), "belongs to the target w_mixed only. Remove it.")
        for field in ("aggregation", "penalty"):
            if getattr(self, field) and self.type != "dueling":
                raise Problem((field,), "belongs to dueling heads only. Remove it.")
        if self.penalty and self.distribution:
            raise Problem(("penalty",), "is on values, and a distribution's streams are not those.")
        return self

    def check_rule(self, location: Location) -> None:
        field, name = ("base", self.base) if self.base else ("target", self.target)
        if name not in TARGETS:
            known = suggest(name, [*TARGETS] if self.base else [*TARGETS, W_MIXED])
            raise Problem(
                (*location, field),
                f"{name!r} is not known here. {known} A target of your own needs its --plugin.",
            )
        if self.kind == "q" and (self.is_mixed or self.rule.same_state):
            fitting = [name for name, target in TARGETS.items() if not target.same_state]
            raise Problem(
                (*location, "target"), f"{self.target} is for V heads only. {suggest('', fitting)}"
            )
        for key, value in self.parameters.items():
            if key not in (parameters := self.rule.parameters):
                hint = suggest(key, parameters) if parameters else "It has none."
                raise Problem((*location, "parameters", key), f"is not one of {name}'s. {hint}")
            if self.rule.is_built_in and key == "temperature" and value <= 0:
                raise Problem((*location, "parameters", key), "must be above 0.")


class AgentSpec(Model):
    """An agent: heads, and the target that each one learns from."""

    name: Name = Field(description="Default: the file's name.")
    description: str = Field("", max_length=2000)
    heads: dict[HeadName, Head] = Field(min_length=1, max_length=MAX_HEADS)
    update_order: tuple[str, ...] | None = Field(None, description="Default: V heads, then Q.")
    act_with: str | None = Field(None, description="Default: the only Q or dueling head.")
    preset: Name | None = Field(None, description="The preset to use where the user names none.")
    settings: dict[str, Any] = Field({}, description="Settings that belong to this agent.")

    @property
    def order(self) -> tuple[str, ...]:
        return self.update_order or (*self.heads_of("v"), *self.heads_of("q"))

    @property
    def actor(self) -> str:
        return self._pick(self.act_with, "q", ("act_with",))

    @property
    def lagging(self) -> list[str]:
        """The heads whose lagging copy some target reads."""
        read = {self.source_of(name) for name in self.heads}
        return [name for name, head in self.heads.items() if head.target_network and name in read]

    @property
    def own_rules(self) -> dict[str, Target]:
        """The targets that come from plug-ins."""
        rules = {head.base or head.target: head.rule for head in self.heads.values()}
        return {name: rule for name, rule in sorted(rules.items()) if not rule.is_built_in}

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The `low` and `high` of its distributions, if they are given."""
        return next(iter(self._ranges), None)

    @property
    def needs_scaled_values(self) -> bool:
        return self._ranges == {None}

    @property
    def _ranges(self) -> set[tuple[float, float] | None]:
        given = (head.distribution for head in self.heads.values())
        return {each.range for each in given if each and each.has_support}

    def heads_of(self, kind: str) -> list[str]:
        return [name for name, head in self.heads.items() if head.kind == kind]

    def source_of(self, name: str) -> str:
        head = self.heads[name]
        return self._pick(head.source, head.rule.reads, ("heads", name, "from"))

    def continuation(self, name: str) -> tuple[str, bool]:
        """The head whose return at the next step is a sample of this head's bootstrap.

        Also whether that holds after any action, or only after a greedy one.
        """
        source = self.source_of(name)
        if self.heads[source].rule.same_state:  # it only mirrors the best value of a third head
            return self.source_of(source), False
        return source, self.heads[name].rule.sampled_by == "any"

    def chain(self, name: str, n_step: int) -> tuple[str, ...]:
        """The head whose rule applies at each step of this head's return.

        Where heads read each other, as in DQV-Max, their rules take turns. The return then has the
        fixed point of the one-step rules. It stops short of any step that would move that.
        """
        head = self.heads[name]
        if head.rule.same_state:
            return (name,)
        if not head.rule.sampled_by:  # errors are carried back, which only a head's own mean can be
            carries = self.source_of(name) == name and not head.learns_distribution
            return (name,) * (n_step if carries else 1)
        chain = [name]
        while len(chain) < n_step:
            following, _ = self.continuation(chain[-1])
            if not self.heads[following].rule.sampled_by:
                break
            chain.append(following)
        return tuple(chain)

    def mixed_with(self, name: str) -> str:
        return self._pick(self.heads[name].mix_with, "q", ("heads", name, "mix_with"))

    def _pick(self, named: str | None, kind: str, location: Location) -> str:
        candidates = self.heads_of(kind)
        wanted = "V head" if kind == "v" else "Q or dueling head"
        if not candidates:
            raise Problem(location[:2], f"needs a {wanted}, and this agent has none. Add one.")
        if named is None and len(candidates) > 1:
            raise Problem(location, f"must name one {wanted}. {suggest('', candidates)}")
        if named is not None and named not in candidates:
            raise Problem(location, f"{named!r} is not a {wanted}. {suggest(named, candidates)}")
        return named or candidates[0]

    @field_validator("heads")
    @classmethod
    def _forget_key_order(cls, heads: dict[str, Head]) -> dict[str, Head]:
        return dict(sorted(heads.items()))

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if not self.heads_of("q"):
            raise Problem(("heads",), "needs a Q or dueling head to act with. Add one.")
        self._pick(self.act_with, "q", ("act_with",))
        if self.update_order is not None and sorted(self.update_order) != list(self.heads):
            raise Problem(("update_order",), f"must list each once: {', '.join(self.heads)}.")
        if len(self._ranges) > 1:
            raise Problem(("heads",), "all distributions share one low and high. Make them equal.")
        return self

    def check_rules(self) -> None:
        """What training needs of a spec, and an export or a report does not."""
        for name, head in self.heads.items():
            head.check_rule(("heads", name))
        for name, head in self.heads.items():
            source = self.source_of(name)
            if head.is_mixed:
                self.mixed_with(name)
            if head.rule.needs_copy and not self.heads[source].target_network:
                raise Problem(
                    ("heads", source, "target_network"),
                    f"must be true: {head.base or head.target} reads this head's lagging copy.",
                )
            if head.learns_distribution and not self.heads[source].learns_distribution:
                raise Problem(
                    ("heads", name, "distribution"),
                    f"cannot be learned from the head {source!r}, which knows only the mean "
                    "return. Make that head categorical or quantile too, or use hl_gauss here.",
                )
            if head.is_mixed and head.distribution:
                other = self.mixed_with(name)
                if self.heads[other].distribution != head.distribution:
                    raise Problem(
                        ("heads", name, "distribution"),
                        f"must equal that of the head {other!r}: w_mixed blends them atom by atom.",
                    )
