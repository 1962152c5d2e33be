"""The kind of value that a head's spec asks for."""

from qvkeras.rules.distributions import Categorical, HlGauss, Kind, Quantile, Scalar, Support
from qvkeras.rules.losses import LOSSES
from qvkeras.spec.agent import Head
from qvkeras.spec.distribution import DistributionSpec

KAPPA, SIGMA = 0.1, 0.75


def kind_of(head: Head, loss: str) -> Kind:
    return distribution_kind(head.distribution) if head.distribution else Scalar(LOSSES[loss])


def distribution_kind(spec: DistributionSpec) -> Quantile | Categorical:
    if spec.type == "quantile":
        return Quantile(spec.atoms, KAPPA if spec.kappa is None else spec.kappa)
    support = Support(spec.atoms, even=spec.range is not None)
    return (
        HlGauss(support, spec.sigma or SIGMA) if spec.type == "hl_gauss" else Categorical(support)
    )
