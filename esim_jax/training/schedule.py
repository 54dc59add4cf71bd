"""Where a run stands, and the rules that set its rate and end it."""

import logging
from dataclasses import dataclass

from esim_jax.config import TrainConfig

log = logging.getLogger(__name__)


@dataclass
class Schedule:
    """With the weights and the optimiser's state, all that a resumed run needs."""

    step: int = 0
    epochs: int = 0  # finished and scored
    halvings: int = 0
    bad_epochs: int = 0
    best_score: float | None = None
    best_step: int | None = None
    loss_sum: float = 0.0  # since the last log line
    loss_steps: int = 0
    threshold: float | None = None  # from the latest dev score

    def rate(self, config: TrainConfig, steps_an_epoch: int) -> float:
        """The learning rate of the next step."""
        warmth = min(1, (self.step + 1) / max(config.warmup_steps, 1))
        if config.decay_epochs:
            left = 1 - self.step / (_decay_epochs(config, steps_an_epoch) * steps_an_epoch)
            return config.learning_rate * warmth * left
        return config.learning_rate * warmth / 2**self.halvings

    def mean_loss(self, *, restart: bool) -> float:
        mean = self.loss_sum / self.loss_steps
        if restart:
            self.loss_sum, self.loss_steps = 0.0, 0
        return mean

    def end_epoch(self, config: TrainConfig, name: str, score: float) -> None:
        self.epochs += 1
        if self.best_score is None or score > self.best_score:
            self.best_score, self.best_step, self.bad_epochs = score, self.step, 0
            outcome = "the best so far"
        else:
            self.bad_epochs += 1
            self.halvings += 1
            outcome = "no better" if config.decay_epochs else "no better; halving the rate"
        log.info("epoch %d: dev %s is %s", self.epochs, name, outcome)

    def why_finished(self, config: TrainConfig, steps_an_epoch: int) -> str | None:
        if self.bad_epochs >= config.patience:
            return f"dev has not improved for {self.bad_epochs} epochs"
        if config.decay_epochs and self.epochs >= _decay_epochs(config, steps_an_epoch):
            return f"the rate has reached 0 after {self.epochs} epochs"
        if self.epochs >= config.epochs:
            return f"train.epochs is {config.epochs}; raise it to go on"
        if 0 < config.max_steps <= self.step:
            return f"train.max_steps is {config.max_steps}; raise it to go on"
        return None


def _decay_epochs(config: TrainConfig, steps_an_epoch: int) -> int:
    """A few hundred pairs need more epochs than a few thousand do."""
    return max(config.decay_epochs, -(-config.decay_steps // steps_an_epoch))
