"""When the autoencoder's training halves its learning rate, and when it stops."""

MIN_RELATIVE_PROGRESS = 2e-3  # the share by which the loss must fall to count as progress
NEGLIGIBLE_LOSS = 1e-5
# PCA is a saddle point of the loss, which Adam may take SADDLE_STEPS to leave. Until then, an epoch
# counts as stalled only if its loss is negligible, or has risen by the share SADDLE_MAX_RISE.
SADDLE_STEPS = 600
SADDLE_MAX_RISE = 0.3
HALVINGS_PER_PATIENCE = 3  # about how often the rate is halved on a plateau before training stops


class PlateauSchedule:
    """Counts the stalled epochs, which are those since the validation loss last made progress."""

    def __init__(self, first_loss: float, patience: int) -> None:
        self._patience = patience
        self._reference_loss = first_loss  # that of the last epoch that made progress
        self._n_stalled = 0
        self._n_steps = 0

    def record_epoch(self, loss: float, n_steps: int) -> None:
        """Take note of an epoch of ``n_steps`` batches, which ended with this validation loss."""
        self._n_steps += n_steps
        if loss < self._reference_loss * (1 - MIN_RELATIVE_PROGRESS) - NEGLIGIBLE_LOSS:
            self._reference_loss = loss
            self._n_stalled = 0
        elif self._may_be_at_saddle(loss):
            self._n_stalled = 0
        else:
            self._n_stalled += 1

    def _may_be_at_saddle(self, loss: float) -> bool:
        is_level = NEGLIGIBLE_LOSS < loss < self._reference_loss * (1 + SADDLE_MAX_RISE)
        return is_level and self._n_steps < SADDLE_STEPS

    @property
    def should_halve_rate(self) -> bool:
        interval = max(1, self._patience // HALVINGS_PER_PATIENCE)
        return self._n_stalled > 0 and self._n_stalled % interval == 0

    @property
    def should_stop(self) -> bool:
        return self._n_stalled >= self._patience
