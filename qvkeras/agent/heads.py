"""The heads' weights as training changes them: online, and as lagging copies."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from qvkeras.agent.scaling import Encoder
from qvkeras.envs.spaces import MASK, Observation, Spaces
from qvkeras.networks.models import Models
from qvkeras.networks.weights import Weights
from qvkeras.rules.values import ActionValues
from qvkeras.xla.block import Block
from qvkeras.xla.fusing import Fuse


class Network(NamedTuple):
    """From an observation to one head's outputs. Heads may share an encoder and a trunk."""

    encoder: Encoder
    blocks: list[Block]


class Heads:
    def __init__(
        self, models: Models, spaces: Spaces, lagging: Sequence[str], may_pack: bool, fuse: Fuse
    ) -> None:
        self._fuse = fuse
        self.encoder = Encoder(models.encoder, spaces)
        trunk = [] if models.trunk is None else [Block(models.trunk, may_pack)]
        self.online = {
            name: Network(self.encoder, [*trunk, Block(model, may_pack)])
            for name, model in models.heads.items()
        }
        self._lagging_encoder = Encoder(models.encoder, spaces) if lagging else None
        self.copies = {
            name: Network(
                self._lagging_encoder,
                [Block(block.model, may_pack) for block in self.online[name].blocks],
            )
            for name in lagging
            if self._lagging_encoder
        }
        self._read_weights = tf.function(self._weights, autograph=False)

    def outputs(
        self,
        head: str,
        observation: Observation,
        *,
        lagging: bool = False,
        penalties: list[tf.Tensor] | None = None,
    ) -> tf.Tensor:
        """[batch, actions] or [batch, 1]. `penalties` is as in `Block`."""
        encoder, blocks = (
            self.copies[head] if lagging and head in self.copies else self.online[head]
        )
        x = self._fuse(encoder.__call__)(observation)
        for block in blocks:
            x = block(x, penalties)
        return x

    def q(self, head: str, observation: Observation) -> ActionValues:
        return ActionValues(self.outputs(head, observation), observation.get(MASK))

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
        return variables

    def _weights(self) -> dict[str, list[tf.Tensor]]:
        weights = {name: block.weights() for name, block in self._blocks.items()}
        return weights | {self.encoder.model.name: self.encoder.weights()}

    @property
    def _blocks(self) -> dict[str, Block]:
        return {block.model.name: block for each in self.online.values() for block in each.blocks}
