"""The decorator that registers a loss."""

from lengthlab.plugins.roles import Role
from lengthlab.training.losses.function import loss_from
from lengthlab.training.losses.interface import Loss

loss = Role("loss", Loss, loss_from, "lengthlab.training.losses")
