"""The one function that escnn imports from lie_learn, whose own binaries need NumPy 1. This is not lie_learn's code.

The folders have no `__init__.py`, so that a real lie_learn anywhere on the path comes first.
"""

import numpy as np
from scipy.linalg import expm


def wigner_D_matrix(degree: int, alpha: float, beta: float, gamma: float, field: str = "real") -> np.ndarray:
    """The matrix [2l+1, 2l+1] by which Rz(α) Ry(β) Rz(γ) acts on the real spherical harmonics of degree l."""
    if field != "real":
        raise NotImplementedError(f"Only the real Wigner D matrix is supplied, not the {field} one.")
    m = np.arange(-degree, degree + 1)
    raising = np.diag(np.sqrt(degree * (degree + 1) - m[:-1] * (m[:-1] + 1)), k=-1)
    about_y = expm(beta * (raising.T - raising) / 2)
    on_complex = np.exp(1j * alpha * m)[:, None] * about_y * np.exp(1j * gamma * m)
    # Real harmonic m mixes the complex harmonics m and -m: a cosine for m > 0, a sine for m < 0.
    sign = (-1.0) ** m
    same = np.select([m > 0, m < 0], [sign, 1j], np.sqrt(2))
    opposite = np.select([m > 0, m < 0], [1, -1j * sign], 0)
    to_real = (np.diag(same) + np.fliplr(np.diag(opposite))) / np.sqrt(2)
    return (to_real @ on_complex @ to_real.conj().T).real
