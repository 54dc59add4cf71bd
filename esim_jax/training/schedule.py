"""Where a run stands, and from that its learning rate and its end."""

import logging
import math
from dataclasses import dataclass, field

from esim_jax.config import TrainConfig

log = logging.getLogger(__name__)


@dataclass
class Schedule:
    """A run's progress. Resuming needs only this, the weights and the optimiser's state."""

    step: int = 0
    epochs: int = 0  # finished and scored
    halvings: int = 0
    bad_epochs: int = 0
    best_score: float | None = None
    best_step: int | None = None
    loss_sum: float = 0.0  # since the last log record
    loss_steps: int = 0
    calibration: list[float] = field(default_factory=list)  # of the latest dev score
    start_score: float | None = None  # on dev, of the model that the run fine-tunes
    start_loss: float = 0.0

    def learning_rate(self, config: TrainConfig, steps_per_epoch: int) -> float:
        """Return the learning rate of the next step."""
        warmup = min(1, (self.step + 1) / max(config.warmup_steps, 1))
        if config.schedule == "linear":
            left = 1 - self.step / (_linear_epochs(config, steps_per_epoch) * steps_per_epoch)
            return config.learning_rate * warmup * left
        return config.learning_rate * warmup / 2**self.halvings

    def mean_loss(self, *, restart: bool) -> float:
        """Return the mean loss since the last restart."""
        mean = self.loss_sum / self.loss_steps
        if restart:
            self.loss_sum = 0.0
            self.loss_steps = 0
        return mean

    def beats_start(self, score: float, loss: float) -> bool:
        """Return whether a dev score is better than the start's. The loss settles a tie."""
        return self.start_score is None or (score, -loss) > (self.start_score, -self.start_loss)

    def end_epoch(self, config: TrainConfig, metric: str, score: float, loss: float) -> None:
        """Record an epoch's dev score."""
        self.epochs += 1
        chosen_before = self.best_step
        if self.best_score is None or score > self.best_score:
            self.best_score = score
            self.best_step = self.step
            self.bad_epochs = 0
            outcome = "the best so far"
        else:
            self.bad_epochs += 1
            self.halvings += 1
            outcome = "no better"
            if config.schedule == "halving":
                outcome += "; halving the learning rate"
            if score > self.best_score - config.select_margin:
                # On a small dev set, an early epoch often wins by chance and is the worse model.
                self.best_step = self.step
                outcome += "; near enough to the best to be chosen"
        if not self.beats_start(score, loss):
            self.best_step = chosen_before or 0
            outcome = "no better than the start's"
        log.info("epoch %d: dev %s is %s", self.epochs, metric, outcome)

    def stop_early(self, score: float, loss: float) -> None:
        """Record the dev score at `train.max_steps`, which counts only against the start's."""
        if not self.best_step:
            self.best_step = None if self.beats_start(score, loss) else 0

    def why_finished(self, config: TrainConfig, steps_per_epoch: int) -> str | None:
        """Return why the run is over, or None if it is not."""
        if self.bad_epochs >= config.patience:
            return f"dev has not improved for {self.bad_epochs} epochs"
        if config.schedule == "linear" and self.epochs >= _linear_epochs(config, steps_per_epoch):
            return f"the learning rate has reached 0 after {self.epochs} epochs"
        if config.schedule == "halving" and self.epochs >= config.epochs:
            return f"train.epochs is {config.epochs}; raise it to go on"
        if 0 < config.max_steps <= self.step:
            return f"train.max_steps is {config.max_steps}; raise it to go on"
        return None


def _linear_epochs(config: TrainConfig, steps_per_epoch: int) -> int:
    """Return the epochs over which the learning rate falls to 0. Little data needs more."""
    return max(config.epochs, math.ceil(config.min_steps / steps_per_epoch))
