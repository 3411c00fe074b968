"""Check torch devices, and keep the library's torch settings to itself."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from .errors import SettingError

CPU = "cpu"


def check_device(device: Any) -> str:
    if (name := str(device)) != CPU:
        import torch

        try:
            torch.zeros(1, dtype=torch.float64, device=name).cpu()
        except Exception as error:  # the kind depends on the device
            cause = str(error).partition("\n")[0][:200]
            raise SettingError(f"device {name!r} cannot be used: {cause}") from None
    return name


@dataclass(frozen=True)
class _TorchSettings:
    """The state of torch that training changes, itself or through stable-baselines3."""

    device: Any
    dtype: Any
    threads: int
    grad_enabled: bool
    validates_distributions: bool
    cudnn_deterministic: bool
    cudnn_benchmark: bool

    @classmethod
    def current(cls) -> _TorchSettings:
        import torch

        return cls(
            device=torch.empty(0).device,  # older `get_default_device` misses `with torch.device`
            dtype=torch.get_default_dtype(),
            threads=torch.get_num_threads(),
            grad_enabled=torch.is_grad_enabled(),
            validates_distributions=torch.distributions.Distribution._validate_args,
            cudnn_deterministic=torch.backends.cudnn.deterministic,
            cudnn_benchmark=torch.backends.cudnn.benchmark,
        )

    @contextmanager
    def in_force(self) -> Iterator[None]:
        import torch

        before = _TorchSettings.current()
        self._set_flags()
        try:
            # A device context slows every torch call, so enter one only if it changes something.
            with nullcontext() if self.device == before.device else torch.device(self.device):
                yield
        finally:
            before._set_flags()

    def _set_flags(self) -> None:
        import torch

        torch.set_default_dtype(self.dtype)
        torch.set_num_threads(self.threads)
        torch.set_grad_enabled(self.grad_enabled)
        torch.distributions.Distribution.set_default_validate_args(self.validates_distributions)
        torch.backends.cudnn.deterministic = self.cudnn_deterministic
        torch.backends.cudnn.benchmark = self.cudnn_benchmark


class _Training(threading.local):
    users_settings: _TorchSettings | None = None  # set while this thread trains a network


_training = _Training()


@contextmanager
def training_on(device: str) -> Iterator[None]:
    """Set torch up to train the library's own networks, and put the user's settings back after.

    Args:
        device: Where new tensors and modules are made.

    Example:
        >>> import torch
        >>> with training_on("cpu"):
        ...     torch.get_num_threads()
        1
    """
    import torch

    current = _TorchSettings.current()
    ours = replace(
        current,
        device=torch.device(device),
        dtype=torch.float32,
        threads=1,  # the same weights on any number of cores, and no slower at this size
        grad_enabled=True,
        validates_distributions=False,  # it would slow every step
    )
    with _switched(to=ours, users=_training.users_settings or current):
        yield


def users_torch_settings() -> AbstractContextManager[None]:
    """Suspend `training_on` around the user's own code. Outside training, this does nothing.

    Example:
        >>> import torch
        >>> with torch.no_grad(), training_on("cpu"), users_torch_settings():
        ...     torch.is_grad_enabled()
        False
    """
    settings = _training.users_settings
    return nullcontext() if settings is None else _switched(to=settings, users=None)


@contextmanager
def _switched(to: _TorchSettings, users: _TorchSettings | None) -> Iterator[None]:
    before = _training.users_settings
    _training.users_settings = users
    try:
        with to.in_force():
            yield
    finally:
        _training.users_settings = before
