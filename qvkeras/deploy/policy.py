"""Loading a trained policy."""

from pathlib import Path
from typing import Any

import numpy as np

from qvkeras.deploy.card import CARD_FILE, Card
from qvkeras.deploy.versions import versions_in
from qvkeras.envs.spaces import MASK
from qvkeras.errors import InputError
from qvkeras.spec.registry import PathLike
from qvkeras.training.folder import RunFolder
from qvkeras.training.play import Arrays, Predict


class Policy:
    def __init__(self, card: Card, predict: Predict) -> None:
        self.card, self.predict = card, predict

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        return self._one(observation, action_mask)["action"][0].tolist()

    def q_values(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        return self._one(observation, action_mask)["q_values"][0]

    def _one(self, observation: Any, action_mask: Any) -> Arrays:
        spaces = self.card.spaces
        values = spaces.read(observation, {MASK: action_mask})
        return self.predict(
            {x.name: np.asarray(values[x.name], x.dtype)[None] for x in spaces.leaves}
        )


def load(path: PathLike) -> Policy:
    """Open an export, a model's folder of versions (its highest), or a run's best weights."""
    path = Path(path)
    if RunFolder(path).config_file.exists():
        return _from_run(RunFolder(path))
    if versions := versions_in(path):
        path = versions[max(versions)]
    if not (path / CARD_FILE).exists():
        raise InputError(f"{path} is neither a run folder nor a qvkeras export.")
    card = Card.read(path)
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    return Policy(card, lambda inputs: {k: v.numpy() for k, v in model.serve(inputs).items()})


def _from_run(folder: RunFolder) -> Policy:
    config, weights = folder.read_config(), folder.read_weights("best")
    import tensorflow as tf

    from qvkeras.agent.policy_model import policy_model
    from qvkeras.training.engine import blueprint_of

    blueprint = blueprint_of(config)
    models = blueprint.build(config.seed)
    models.set_weights(weights)
    model = tf.function(policy_model(blueprint, models), autograph=False)
    card = Card.of(config, format="run", weights="best", score=None, env=config.env)
    return Policy(card, lambda inputs: {k: v.numpy() for k, v in model(inputs).items()})
