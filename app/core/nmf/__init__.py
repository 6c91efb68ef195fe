"""Non-negative matrix factorization: X (n, d) ≈ W (n, k) @ H (k, d), with W, H ≥ 0."""

from app.core.nmf.encoder import Encoder
from app.core.nmf.fit import Factorization, memory, nmf
from app.core.nmf.options import Options
from app.core.nmf.sparse import Sparseness, sparseness
from app.core.nmf.start import Init
from app.core.nmf.transport import Transport

__all__ = [
    "Encoder",
    "Factorization",
    "Init",
    "Options",
    "Sparseness",
    "Transport",
    "memory",
    "nmf",
    "sparseness",
]
