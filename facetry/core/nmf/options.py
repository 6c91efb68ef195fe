"""The variants of a fit."""

from dataclasses import dataclass, replace
from typing import Self

from facetry.core.hals import hals
from facetry.core.nmf.initialization import Init
from facetry.core.nmf.penalties import Penalty
from facetry.core.nmf.sparse import SparsenessConstraint
from facetry.core.nmf.transport import TransportMetric
from facetry.core.nmf.updates import UpdateRule, UpdateRules, multiplicative
from facetry.core.samples import Samples
from facetry.core.solution import SolverOptions
from facetry.core.types import Floats

_NO_PENALTY = Penalty()


@dataclass(frozen=True, kw_only=True)
class NmfOptions(SolverOptions):
    """What to minimise, and from where.

    The loss is the squared error, in `metric` if there is one, or else the Kullback–Leibler `divergence`. Sparseness
    applies to each component, and to each component's coefficients over the samples. `paper` asks for Lee and Seung's
    updates alone. Neither it nor the divergence goes with sparseness or a metric, and `paper` takes no penalty
    and no known component.
    """

    divergence: bool = False
    metric: TransportMetric | None = None
    sparse_components: SparsenessConstraint | None = None
    sparse_coefficients: SparsenessConstraint | None = None
    init: Init = "auto"
    acol_rows: int | None = None
    """Samples averaged into each initial component by `acol`. Default: ⌈n/k⌉."""
    known: Floats | None = None
    """(m, d), with m ≤ k: the first components, which stay as they are. None is all zeros."""
    component_penalty: Penalty = _NO_PENALTY
    coefficient_penalty: Penalty = _NO_PENALTY

    def restarted(self, seed: int) -> Self:
        """NNDSVD would give nearly the same start for every seed."""
        return replace(self, seed=seed, init="acol" if self.init == "acol" else "random")

    def for_trials(self, samples: Samples) -> tuple[Samples, Self]:
        plain = replace(self, known=None, component_penalty=_NO_PENALTY, coefficient_penalty=_NO_PENALTY)
        return samples, replace(plain, paper=False, divergence=False, init="auto")

    @property
    def is_penalized(self) -> bool:
        return bool(self.component_penalty or self.coefficient_penalty)

    @property
    def is_controlled(self) -> bool:
        """Whether the fit is for `controlled`, and not for `stages`."""
        return bool(self.start or self.is_penalized or self.known is not None or (self.stopping and not self.paper))

    @property
    def resolved_init(self) -> Init:
        return self.init if self.init != "auto" else "random" if self.paper else "nndsvd"

    @property
    def constrained(self) -> bool:
        return bool(self.sparse_components or self.sparse_coefficients or self.metric)

    @property
    def rules(self) -> UpdateRules:
        sweep = multiplicative if self.paper else hals
        return UpdateRule(sweep, self.sparse_coefficients), UpdateRule(sweep, self.sparse_components, self.metric)
