"""The heads' weights as training changes them: online, and as lagging copies."""

import itertools
from functools import partial
from typing import NamedTuple

import keras
import tensorflow as tf

from qvkeras.agent.clock import Clock
from qvkeras.agent.input_scaling import Encoder
from qvkeras.agent.noisy import NoisyBlock
from qvkeras.agent.optimizers import is_elementwise
from qvkeras.agent.value_scaling import FixedScale, RunningScale
from qvkeras.envs.spaces import MASK, Observation
from qvkeras.networks.kinds import kind_of
from qvkeras.networks.models import Blueprint, Models
from qvkeras.networks.weights import Weights
from qvkeras.rules.values import ActionValues
from qvkeras.spec.settings import Settings
from qvkeras.xla.block import Block
from qvkeras.xla.fusing import Fuse


class Network(NamedTuple):
    """From an observation to one head's outputs. Heads may share an encoder and a trunk."""

    encoder: Encoder
    blocks: list[Block]


class Heads:
    """All that they give is in scaled values: see `scale`."""

    def __init__(
        self, models: Models, blueprint: Blueprint, settings: Settings, clock: Clock, fuse: Fuse
    ) -> None:
        spec, self._fuse, self._units = blueprint.spec, fuse, models.units
        self.kinds = {name: kind_of(head, settings.loss) for name, head in spec.heads.items()}
        self.scale = FixedScale(spec.value_range)
        if settings.scale_values and not spec.value_range:
            self.scale = RunningScale(settings, clock)
        self._noise_seed = tf.Variable(0, dtype=tf.int64) if settings.network.noisy else None
        may_pack, numbers = is_elementwise(settings.optimizer), itertools.count()

        def block(model: keras.Model) -> Block:
            if self._noise_seed is None:
                return Block(model, may_pack)
            return NoisyBlock(model, may_pack, partial(self._seed_of, next(numbers)))

        self.encoder = Encoder(models.encoder, blueprint.spaces)
        trunk = [] if models.trunk is None else [block(models.trunk)]
        self.online = {
            name: Network(self.encoder, [*trunk, block(model)])
            for name, model in models.heads.items()
        }
        self.copies, self._lagging_encoder = dict[str, Network](), None
        if settings.target_network and spec.lagging:
            self._lagging_encoder = Encoder(models.encoder, blueprint.spaces)
            for name in spec.lagging:
                blocks = [block(online.model) for online in self.online[name].blocks]
                self.copies[name] = Network(self._lagging_encoder, blocks)
        self._read_weights = tf.function(self._weights, autograph=False)

    def estimates(
        self,
        head: str,
        observation: Observation,
        *,
        lagging: bool = False,
        penalties: list[tf.Tensor] | None = None,
    ) -> tf.Tensor:
        """Of each action, where V has one. `penalties` is as in `Block`."""
        encoder, blocks = (
            self.copies[head] if lagging and head in self.copies else self.online[head]
        )
        x = self._fuse(encoder.__call__)(observation)
        for block in blocks:
            x = block(x, penalties)
        return self.kinds[head].estimate(x)

    def q(self, head: str, observation: Observation) -> ActionValues:
        means = self.kinds[head].mean(self.estimates(head, observation))
        return ActionValues(means, observation.get(MASK))

    def renew_noise(self, uniform: tf.Tensor) -> None:
        if self._noise_seed is not None:
            self._noise_seed.assign(tf.cast(uniform * 2**53, tf.int64))

    def trainable(self, head: str) -> list[keras.Variable]:
        return [variable for block in self.online[head].blocks for variable in block.trainable]

    def move_copies(self, tau: tf.Tensor | None = None) -> None:
        """The share `tau` of the way to the online weights, or all of it."""
        self.move_copied_scaling(tau)
        for head, copy in self.copies.items():
            for block, online in zip(copy.blocks, self.online[head].blocks, strict=True):
                block.move_toward(online, tau)

    def move_copied_scaling(self, tau: tf.Tensor | None = None) -> None:
        if self._lagging_encoder:
            self._lagging_encoder.move_toward(self.encoder, tau)

    def load(self, models: Models) -> None:
        for name, block in self._blocks.items():
            block.load(models.by_name[name])
        self.move_copies()

    def load_trained(self, models: Models) -> None:
        """With the scaling of inputs and values that their weights were learned under."""
        self.encoder.load(models.encoder)
        if models.units:
            scale, shift = (weight.item() for weight in models.units.get_weights())
            self.scale.load(shift, scale)
        self.load(models)

    def get_weights(self) -> Weights:
        return tf.nest.map_structure(lambda tensor: tensor.numpy(), self._read_weights())

    @property
    def variables(self) -> dict[str, tf.Variable]:
        blocks = self._blocks | {
            f"copy_of_{head}/{block.model.name}": block
            for head, copy in self.copies.items()
            for block in copy.blocks
        }
        variables = {
            f"{name}/{index}": variable.value
            for name, block in blocks.items()
            for index, variable in enumerate(block.variables)
        }
        for name, encoder in (("scaling", self.encoder), ("copied_scaling", self._lagging_encoder)):
            if encoder:
                variables |= {f"{name}/{part}": pair for part, pair in encoder.variables.items()}
        if self._noise_seed is not None:
            variables["noise_seed"] = self._noise_seed
        return variables | self.scale.variables

    def _seed_of(self, block_number: int) -> tf.Tensor:
        return tf.stack([self._noise_seed, block_number])

    def _weights(self) -> dict[str, list[tf.Tensor]]:
        weights = {name: block.weights() for name, block in self._blocks.items()}
        if self._units:
            shift, scale = (tf.cast(number, tf.float32) for number in self.scale.pair)
            weights[self._units.name] = [scale[None, None], shift[None]]
        return weights | {self.encoder.model.name: self.encoder.weights()}

    @property
    def _blocks(self) -> dict[str, Block]:
        return {block.model.name: block for each in self.online.values() for block in each.blocks}
