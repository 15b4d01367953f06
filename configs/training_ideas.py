"""A view and a loss. Any edit to their file trains their models again, so they have their own."""

import lengthlab


@lengthlab.view
def backwards(source):
    """Each source's words, from the last to the first."""
    return source[::-1]


@lengthlab.loss
def focal(log_probs, targets, gamma=1.0):
    """Focal loss: a token counts less, the better the model already predicts it."""
    of_targets = log_probs.gather(2, targets[..., None])[..., 0]  # [sentences, positions]
    return -((1 - of_targets.exp()) ** gamma) * of_targets
