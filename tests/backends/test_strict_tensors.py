"""The stand-in's tensors refuse what tensors on CUDA refuse, and count what they cost."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

HOST_ARRAY = np.array([[2.0, 1.0], [1.0, 3.0]])
MIXTURES = {
    "np.asarray": lambda torch, x: np.asarray(x),
    "numpy": lambda torch, x: x.numpy(),
    "np.exp": lambda torch, x: np.exp(x),
    "scipy.linalg": lambda torch, x: scipy.linalg.eigh(x),
    "tensor + array": lambda torch, x: x + HOST_ARRAY,
    "index of an array": lambda torch, x: HOST_ARRAY[x[0].long() % 2],
    "tensor of the CPU": lambda torch, x: x @ torch.from_numpy(HOST_ARRAY),
    "in a list": lambda torch, x: torch.cat([x, torch.from_numpy(HOST_ARRAY)]),
    "made without a device": lambda torch, x: x + torch.ones(2),
}


@pytest.fixture
def x(tensor_backend):
    return tensor_backend.asarray(HOST_ARRAY)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("misuse", MIXTURES)
def test_what_a_cpu_tensor_allows_in_silence_is_refused(torch, x, misuse):
    MIXTURES[misuse](torch, x.cpu())
    with pytest.raises((TypeError, RuntimeError), match=r"can't convert|nsupported|same device"):
        MIXTURES[misuse](torch, x)


def test_integers_have_no_matrix_product(x):
    with pytest.raises(RuntimeError, match="integers"):
        x.long() @ x.long()


def test_results_stay_on_the_device_until_they_are_asked_for(torch, x, stand_in):
    stand_in.reset()
    values = torch.linalg.eigvalsh(2 * x[np.array([0, 1])])
    assert values.device == torch.device("cuda", 0)
    assert (stand_in.array_calls, stand_in.uploads, stand_in.downloads) == (3, 1, 0)
    assert_allclose(values.cpu().numpy(), np.linalg.eigvalsh(2 * HOST_ARRAY))
    assert stand_in.downloads == 1
