"""Describing Gymnasium spaces, and refusing the ones that value-based agents cannot use."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from qvkeras.envs import masks
from qvkeras.envs.boundary import EnvFault, reset_answer
from qvkeras.envs.copies import LocalCopies
from qvkeras.envs.spaces import MASK, Leaf, Spaces
from qvkeras.errors import InputError, suggest
from qvkeras.spec.network import Network
from qvkeras.spec.settings import Settings

MAX_ACTIONS = 10_000
MAX_LEAVES = 256
MAX_NESTING = 8
MAX_FEATURES = 200_000
MAX_EXACT = 2**24  # discrete values travel as float32
MIN_IMAGE_SIDE = 5

_USABLE = (gym.spaces.Box, gym.spaces.Discrete, gym.spaces.MultiDiscrete, gym.spaces.MultiBinary)

Keys = tuple[str | int, ...]


def describe(env: gym.Env, settings: Settings, *, stacked_frames: bool = False) -> Spaces:
    """The spaces of `env`. Resets it, to see its mask and whether its observation fits."""
    _refuse_running_statistics(env)
    try:
        spaces = _spaces(env, settings, stacked_frames)
        copies = LocalCopies(lambda: env, spaces, settings, 1)
        copies.open(1)
        copies.reset([(0, 0)])
    except EnvFault as fault:
        raise InputError(fault.message("when it was reset")) from fault
    return spaces


def describe_like(
    env: gym.Env, trained: Spaces, settings: Settings
) -> tuple[Spaces, Settings] | None:
    """Its spaces and the settings to read them by, or None if a `trained` network does not fit."""
    if settings.mask_layout == "auto":
        settings = settings.model_copy(update={"mask_layout": trained.mask_layout})
    found = describe(env, settings, stacked_frames=trained.stacked_frames)
    if found.mask_from_method and not trained.masked:  # as in the runs of format 1
        settings = settings.model_copy(update={"action_mask": False})
        found = describe(env, settings, stacked_frames=trained.stacked_frames)
    return (found, settings) if found.fits(trained) else None


def _refuse_running_statistics(env: gym.Env) -> None:
    """Each copy would scale in its own way, and the export would not scale at all."""
    while isinstance(env, gym.Wrapper):
        normalizes = (gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward)
        if isinstance(env, normalizes) and env.update_running_mean:
            raise InputError(
                f"Remove the wrapper {type(env).__name__}: its running statistics would distort "
                "the scores, and be missing from the export. qvkeras scales by itself, and stores "
                "that in the export."
            )
        env = env.env


def _spaces(env: gym.Env, settings: Settings, stacked_frames: bool) -> Spaces:
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise InputError(f"The environment needs an {name} from gymnasium.spaces.")
    starts, counts = _action_ranges(env.action_space)
    actions = math.prod(counts)
    _, info = reset_answer(env, 0)
    leaves: list[Leaf] = []
    parts, ignored = _usable_parts(env.observation_space, settings.ignore_observation)
    for path, space in parts.items():
        if len(leaves) == MAX_LEAVES:
            raise InputError(f"The observation has more than the limit of {MAX_LEAVES} parts.")
        is_mask = path[-1:] == (MASK,) and MASK not in (leaf.name for leaf in leaves)
        if is_mask and settings.action_mask:
            if space.shape != (actions,):
                raise InputError(
                    f"The observation's action_mask has shape {space.shape} for {actions} actions. "
                    "Mend it, or treat it as an ordinary input with --set action_mask=false."
                )
            leaves.append(_mask_leaf(path, actions))
        else:
            leaves.append(_leaf(_input_name(path, leaves), path, space, settings.network))
    looks_further = settings.action_mask and all(leaf.kind != "mask" for leaf in leaves)
    has_method = env.has_wrapper_attr(masks.METHOD) and callable(env.get_wrapper_attr(masks.METHOD))
    from_method = looks_further and MASK not in info and has_method
    mask_in_info = from_method or (looks_further and MASK in info)
    if mask_in_info:
        leaves.append(_mask_leaf((), actions))
    layout = settings.mask_layout
    if from_method and layout == "auto":  # that convention joins the dimensions' masks
        layout = "dimensions"
    spaces = Spaces(
        leaves=tuple(leaves),
        action_starts=starts,
        action_counts=counts,
        action_shape=env.action_space.shape or (),
        action_dtype=np.dtype(env.action_space.dtype).name,
        mask_in_info=mask_in_info,
        mask_from_method=from_method,
        mask_layout=layout,
        stacked_frames=stacked_frames and [leaf.kind for leaf in leaves] == ["image"],
        ignored=ignored,
    ).with_history(settings.history)
    _check_network_fits(spaces, settings.network)
    return spaces


def _action_ranges(space: gym.Space) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if isinstance(space, gym.spaces.Box):
        raise InputError(
            f"The action space {space} is continuous. Value-based agents compare a finite set of "
            "actions: use a discrete variant, or wrap it in gymnasium.wrappers.DiscretizeAction."
        )
    if not isinstance(
        space, gym.spaces.Discrete | gym.spaces.MultiDiscrete | gym.spaces.MultiBinary
    ):
        raise InputError(f"The action space {space} is not supported. Use (Multi)Discrete.")
    starts, counts = _ranges(space)
    if math.prod(counts) > MAX_ACTIONS:
        raise InputError(f"{space} has more actions than the limit of {MAX_ACTIONS:,}.")
    return starts, counts


def _ranges(space: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if isinstance(space, gym.spaces.MultiBinary):
        size = math.prod(space.shape)
        return (0,) * size, (2,) * size
    counts = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
    return tuple(np.ravel(space.start).tolist()), tuple(np.ravel(counts).tolist())


def _usable_parts(
    whole: gym.Space, to_ignore: Sequence[str]
) -> tuple[dict[Keys, gym.Space], tuple[Keys, ...]]:
    """The parts that the network sees, and the paths of those left out."""
    parts = dict(_walk(whole, ()))
    names = {path: {_dotted(path[:n]) for n in range(1, len(path) + 1)} for path in parts}
    known = set[str]().union(*names.values())
    for name in to_ignore:
        if name not in known:
            hint = suggest(name, known) if known else "Only a Dict or a Tuple has parts."
            raise InputError(f"ignore_observation: the observation has no part {name!r}. {hint}")
    ignored = tuple(path for path in parts if names[path] & set(to_ignore))
    kept = {path: space for path, space in parts.items() if path not in ignored}
    if unusable := [path for path, space in kept.items() if not isinstance(space, _USABLE)]:
        mend = "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or in a Tuple or Dict."
        if len(unusable) < len(kept):
            words = ",".join([*to_ignore, *map(_dotted, unusable)])
            mend += f" Or leave it out, with: --set {shlex.quote(f'ignore_observation={words}')}"
        place = f" of the part {_dotted(unusable[0])!r}" if unusable[0] else ""
        kind = type(kept[unusable[0]]).__name__
        raise InputError(f"The observation space {kind}{place} is not supported. {mend}")
    return kept, ignored


def _dotted(path: Keys) -> str:
    return ".".join(map(str, path))


def _walk(space: gym.Space, path: Keys) -> Iterator[tuple[Keys, gym.Space]]:
    if len(path) > MAX_NESTING:
        raise InputError(f"The observation nests deeper than the limit of {MAX_NESTING} levels.")
    if isinstance(space, gym.spaces.Dict):
        for key, child in space.items():
            yield from _walk(child, (*path, key))
    elif isinstance(space, gym.spaces.Tuple):
        for index, child in enumerate(space):
            yield from _walk(child, (*path, index))
    else:
        yield path, space


def _input_name(path: Keys, earlier: list[Leaf]) -> str:
    """A name that every export format keeps as it is."""
    name = re.sub(r"[^a-z0-9]+", "_", "_".join(map(str, ("observation", *path))).lower())
    while any(leaf.name == name for leaf in earlier):
        name += "_"
    return name


def _mask_leaf(path: Keys, actions: int) -> Leaf:
    return Leaf(name=MASK, path=path, kind="mask", shape=(actions,), dtype="int32")


def _leaf(name: str, path: Keys, space: Any, network: Network) -> Leaf:
    common: dict[str, Any] = {"name": name, "path": path, "shape": space.shape}
    binary = isinstance(space, gym.spaces.MultiBinary)
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete) or (
        binary and len(space.shape) < 3
    ):
        starts, counts = _ranges(space)
        if max(map(abs, starts), default=0) + max(counts, default=0) > MAX_EXACT:
            raise InputError(f"{space} has values beyond the limit of ±{MAX_EXACT:,}.")
        return Leaf(**common, kind="discrete", dtype="int64", starts=starts, counts=counts)
    dtype = space.dtype.name if space.dtype.name in ("uint8", "bool") else "float32"
    if axes := _image_axes(space.shape, dtype, network):
        peak = 1.0 if binary else float(np.abs(np.array([space.low, space.high], float)).max())
        # A declared bound may be far from the pixels that occur.
        ranged = network.standardize and not binary and dtype != "bool"
        return Leaf(
            **common, kind="image", dtype=dtype, axes=axes, scale=_scale(peak), ranged=ranged
        )
    return Leaf(**common, kind="continuous", dtype=dtype)


def _scale(peak: float) -> float:
    # A huge bound stands for "unbounded", and says nothing about the pixels.
    return 1 / peak if 0 < peak <= 65_535 else 1.0


def _image_axes(shape: tuple[int, ...], dtype: str, network: Network) -> tuple[int, ...]:
    """The order of axes that puts height and width first, or () if this is no image."""
    if network.type in ("mlp", "table"):
        return ()
    smallest = 1 if network.type == "cnn" else MIN_IMAGE_SIDE
    if len(shape) == 2:  # a matrix of floats is more often a table of features than a picture
        pixels = dtype != "float32" or network.type == "cnn"
        return (0, 1) if pixels and min(shape) >= smallest else ()
    if len(shape) not in (3, 4):
        return ()
    layouts: dict[str, tuple[int, ...]] = {"last": (0, 1, 2), "first": (1, 2, 0)}
    if len(shape) == 4:  # a stack of frames, which joins the channels
        layouts = {"last": (1, 2, 0, 3), "first": (2, 3, 0, 1)}
    if network.channels != "auto":
        return layouts[network.channels]
    sides = {axes: (shape[axes[0]], shape[axes[1]]) for axes in layouts.values()}
    fitting = [axes for axes, pair in sides.items() if min(pair) >= smallest]
    if len(fitting) == 2:
        fitting = [axes for axes in fitting if sides[axes][0] == sides[axes][1]]
        if len(fitting) != 1:
            raise InputError(
                f"An image of shape {shape} could have its channels first or last. "
                "Say which, with --set network.channels=first or --set network.channels=last."
            )
    return fitting[0] if fitting else ()


def _check_network_fits(spaces: Spaces, network: Network) -> None:
    discrete = [count for leaf in spaces.of_kind("discrete") for count in leaf.counts]
    continuous = sum(leaf.size for leaf in spaces.of_kind("continuous"))
    if not (discrete or continuous or spaces.of_kind("image")):
        raise InputError("The observation is empty: there is nothing to learn from.")
    if network.type == "cnn" and not spaces.of_kind("image"):
        raise InputError("network.type is cnn, but the observation has no image. Use auto or mlp.")
    if network.type == "table" and continuous:
        raise InputError(
            "A table needs discrete observations, and this environment's are continuous. "
            "Use an agent with a network, such as dqn."
        )
    features = math.prod(discrete) if network.type == "table" else sum(discrete) + continuous
    if features > MAX_FEATURES:
        raise InputError(f"The observation makes more inputs than the limit of {MAX_FEATURES:,}.")
