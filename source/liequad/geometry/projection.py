"""From arbitrary numbers to a rotation, as a unit quaternion [..., 4]. Every input gives finite gradients.

Matrices are listed column by column, as `so3.columns` gives them. Nothing here branches or iterates, so each function
compiles into vectorised loops over the batch.
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from liequad.geometry import so3
from liequad.geometry.vectors import cross, dot, pack

_NEGLIGIBLE = 1e-12
"""The squared length below which a vector has no direction."""

_SHIFT = 1e-6
"""How far inverse iteration stays above the largest eigenvalue. Gradients are bounded by its reciprocal."""

type _Rows = Sequence[Sequence[Tensor]]


def _replace_zero(a: Tensor, fallback: Sequence[float | Tensor]) -> Tensor:
    usable = dot(a, a) > _NEGLIGIBLE
    return pack(*(torch.where(usable, given, other) for given, other in zip(a.unbind(-1), fallback, strict=True)))


def unit_quaternion(a: Tensor) -> Tensor:
    """a/‖a‖ for a [..., 4]. Zero gives the identity."""
    return so3.normalize(_replace_zero(a, (0.0, 0.0, 0.0, 1.0)))


def gram_schmidt(a: Tensor) -> Tensor:
    """The rotation whose b₁ lies along a[..., :3], and whose b₂ is nearest to a[..., 3:6]. Zero gives the identity."""
    b1 = so3.normalize(_replace_zero(a[..., :3], (1.0, 0.0, 0.0)))
    x, y, z = b1.unbind(-1)
    # Parallel columns leave b₃ free. It is then b₁ × e₂, or b₁ × e₃ where that is short.
    steep = y.abs() > 0.9
    free = (torch.where(steep, y, -z), torch.where(steep, -x, 0.0), torch.where(steep, 0.0, x))
    b2 = so3.normalize(cross(_replace_zero(cross(b1, a[..., 3:6]), free), b1))
    # For a rotation matrix, K + I = 4qqᵀ.
    return so3.normalize(pack(*_largest_column(_shifted_form(b1, b2, cross(b1, b2), 1.0))))


def nearest_rotation(a: Tensor) -> Tensor:
    """Π(M) = U·diag(1, 1, det UVᵀ)·Vᵀ for M = UΣVᵀ, given as a [..., 9]. Zero gives the identity.

    Π(M) maximises tr(R(q)ᵀM) = qᵀKq, so q is the leading eigenvector of the 4×4 matrix K. Its eigenvalue λ has a
    closed form, and two steps of inverse iteration give q. The gradient of the last step is that of Π. Unlike an
    SVD's, it is finite at repeated singular values, where a centred policy starts.
    """
    # The adjugate cancels to second order in the gap between eigenvalues, which float32 cannot hold.
    m = so3.normalize(_replace_zero(a, (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)).double())
    b1, b2, b3 = (m.detach()[..., first : first + 3] for first in (0, 3, 6))
    c1, c2, c3 = cross(b2, b3), cross(b3, b1), cross(b1, b2)
    largest = _largest_eigenvalue(dot(b1, c1), dot(c1, c1) + dot(c2, c2) + dot(c3, c3), a.dtype)
    inverse = _adjugate(_shifted_form(m[..., :3], m[..., 3:6], m[..., 6:], -largest - _SHIFT))
    start = [component.detach() for component in _largest_column(inverse)]
    q = pack(*(row[0] * start[0] + row[1] * start[1] + row[2] * start[2] + row[3] * start[3] for row in inverse))
    return unit_quaternion((q * dot(q, q).clamp(min=1e-100).rsqrt()[..., None]).to(a.dtype))


def nearest_columns(a: Tensor) -> Tensor:
    """Π(M) by columns, [B, 9], for a batch [B, 9] that is not compiled, in a tenth of `nearest_rotation`'s operations.

    Markley's FOAM (1993): Π(M) = ((κ + 1)·M + λ·cof M − MMᵀM)/ζ for unit norm, with κ = (λ² − 1)/2 and
    ζ = κλ − det M. Where several rotations are equally near, ζ vanishes, and the result shrinks towards zero.
    """
    m = a.t().double().contiguous().view(3, 3, -1) + _NEGLIGIBLE * torch.eye(3, device=a.device)[..., None]
    m = m * m.square().sum((0, 1)).rsqrt()
    cofactors = torch.linalg.cross(m.roll(-1, 0), m.roll(1, 0), dim=1)
    det, minors = (m * cofactors).sum((0, 1)) / 3, cofactors.square().sum((0, 1))
    root = _largest_eigenvalue(det.detach(), minors.detach(), a.dtype)
    # A Newton step on K's characteristic polynomial carries λ's gradient, which the closed form loses at the identity.
    kappa = (root * root - 1) / 2
    slope = 2 * (kappa * root - det.detach()).clamp(min=_SHIFT)
    largest = root - (kappa * kappa - 2 * root * det - minors) / slope
    kappa = (largest * largest - 1) / 2
    cubed = ((m[:, None] * m).sum(2, keepdim=True) * m).sum(1)
    columns = ((kappa + 1) * m + largest * cofactors - cubed) / (kappa * largest - det).clamp(min=_SHIFT)
    return columns.view(9, -1).t().to(a.dtype)


def _shifted_form(b1: Tensor, b2: Tensor, b3: Tensor, shift: float | Tensor) -> _Rows:
    """K + shift·I, where qᵀKq = tr(R(q)ᵀM) and M has the columns b₁, b₂, b₃."""
    (m00, m10, m20), (m01, m11, m21), (m02, m12, m22) = b1.unbind(-1), b2.unbind(-1), b3.unbind(-1)
    xy, xz, yz, xw, yw, zw = m10 + m01, m20 + m02, m21 + m12, m21 - m12, m02 - m20, m10 - m01
    return (
        (m00 - m11 - m22 + shift, xy, xz, xw),
        (xy, m11 - m00 - m22 + shift, yz, yw),
        (xz, yz, m22 - m00 - m11 + shift, zw),
        (xw, yw, zw, m00 + m11 + m22 + shift),
    )


def _largest_eigenvalue(det: Tensor, minors: Tensor, trigonometry: torch.dtype) -> Tensor:
    """λ = σ₁ + σ₂ + σ₃·sign(det M) of K, from det M and the sum of M's squared minors, for unit Frobenius norm."""
    # σ₁² is the largest root of x³ − x² + minors·x − det², by Viète's formula.
    spread = (1 - 3 * minors).clamp(min=so3.TINY).sqrt()
    cosine = ((1 - 4.5 * minors + 13.5 * det * det) / spread**3).clamp(-1.0, 1.0)
    first = ((1 + 2 * spread * (cosine.to(trigonometry).acos() / 3).cos()) / 3).sqrt()
    return first + (1 - first * first + 2 * det / first).clamp(min=0.0).sqrt()


def _adjugate(s: _Rows) -> _Rows:
    """det(S)·S⁻¹ of a symmetric 4×4 matrix, by Laplace expansion over the 2×2 minors of its upper and lower halves."""
    pairs = list(itertools.combinations(range(4), 2))
    upper, lower = ({(i, j): a[i] * b[j] - a[j] * b[i] for i, j in pairs} for a, b in (s[:2], s[2:]))
    entries = {}
    for row in range(4):
        partner, minors = s[row ^ 1], lower if row < 2 else upper
        for column in range(row, 4):
            i, j, k = (other for other in range(4) if other != column)
            minor = partner[i] * minors[j, k] - partner[j] * minors[i, k] + partner[k] * minors[i, j]
            entries[row, column] = entries[column, row] = -minor if (row + column) % 2 else minor
    return [[entries[row, column] for column in range(4)] for row in range(4)]


def _largest_column(s: _Rows) -> Sequence[Tensor]:
    """The column through the largest diagonal entry: of a matrix near ±vvᵀ, the best-conditioned multiple of v."""
    best, size = s[3], s[3][3].abs()
    for index in range(3):
        larger = s[index][index].abs() > size
        best = [torch.where(larger, new, old) for new, old in zip(s[index], best, strict=True)]
        size = torch.maximum(size, s[index][index].abs())
    return best
