"""CartPole, seen as a Dict of the cart and the pole."""

import gymnasium as gym


def make() -> gym.Env:
    env = gym.make("CartPole-v1", disable_env_checker=True)
    pair = gym.spaces.Box(-float("inf"), float("inf"), (2,))
    space = gym.spaces.Dict(cart=pair, pole=pair)
    return gym.wrappers.TransformObservation(env, lambda x: {"cart": x[:2], "pole": x[2:]}, space)


gym.register("DictCartPole-v0", make)
