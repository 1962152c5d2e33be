"""Each trick for speed, against the plain form that it stands for."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import plan

from qvkeras.training.engine import blueprint_of
from qvkeras.xla import direct_call
from qvkeras.xla.block import Block
from qvkeras.xla.control import do_while, when
from qvkeras.xla.fusing import with_xla
from qvkeras.xla.packing import Packing
from qvkeras.xla.ring import Ring


def random(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def compiled(function):
    return tf.function(function, jit_compile=True, autograph=False)


def assert_all_close(ours, theirs):
    for a, b in zip(tf.nest.flatten(ours), tf.nest.flatten(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


@pytest.mark.parametrize("may_pack", [False, True])
def test_a_block_trains_as_its_keras_model_does(may_pack):
    layers = [
        keras.layers.Dense(40, kernel_regularizer="l2"),
        keras.layers.BatchNormalization(),
        keras.layers.Dense(40, "tanh"),  # too large to pack
        keras.layers.Dense(2, kernel_constraint="non_neg"),
    ]
    model, x = keras.Sequential([keras.Input((3,)), *layers]), random(8, 3)
    model.set_weights([abs(random(*weight.shape)) / 10 for weight in model.weights])
    block, penalties = Block(model, may_pack), []
    assert len(block.trainable) == (3 if may_pack else 8)
    assert_all_close(block(x), model(x))

    for variables, loss in [
        (block.trainable, lambda: tf.reduce_mean(block(x, penalties) ** 2) + sum(penalties)),
        (
            model.trainable_weights,
            lambda: tf.reduce_mean(model(x, training=True) ** 2) + sum(model.losses),
        ),
    ]:
        with tf.GradientTape() as tape:
            objective = loss()
        keras.optimizers.SGD(0.1).apply(tape.gradient(objective, variables), variables)

    assert_all_close(block.weights(), model.get_weights())
    assert_all_close(block(x), model(x))


@pytest.mark.parametrize(
    ("env", "agent"), [("CartPole-v1", "dueling_dqn"), ("toy_envs:Composite-v0", "dqn")]
)
def test_a_lean_model_is_the_stock_model(env, agent):
    blueprint = blueprint_of(plan(agent, env, {"network.layer_norm": True}))
    lean, stock = (blueprint.build(3, for_training=lean).heads["q"] for lean in (True, False))
    inputs = [random(5, *each.shape[1:]) for each in stock.inputs]
    np.testing.assert_equal(lean.get_weights(), stock.get_weights())
    assert_all_close(lean(inputs), stock(inputs))


@pytest.mark.parametrize("batch", [(), (4, 2)])
def test_packing_gives_back_what_it_was_given(batch):
    packing = Packing({"scalar": (), "matrix": (2, 3), "vector": (5,)})
    tensors = {name: random(*batch, *shape) for name, shape in packing.shapes.items()}
    packed = packing.pack(dict(reversed(tensors.items())), batch)
    assert packed.shape == (*batch, 12)
    assert_all_close(packing.unpack(packed), tensors)


def test_a_ring_is_indexed_as_an_array_is():
    ring, array = Ring(5, (2, 3), "float32"), np.zeros((5, 2, 3), "float32")

    @compiled
    def write_and_read(rows, values):
        ring.write(rows, values)
        return ring.read(tf.constant([[4, 0], [3, 3]]))

    for rows in map(np.array, ([[0, 1], [4, 3]], 3, [0])):
        array[rows] = values = random(*rows.shape, 2, 3) + float(rows.sum())
        np.testing.assert_array_equal(write_and_read(rows, values), array[[[4, 0], [3, 3]]])


def test_when_is_an_if():
    calls = tf.Variable(0.0)
    maybe = compiled(lambda due: when(due, lambda: calls.assign_add(1) * 10, tf.constant(-1.0)))
    assert [float(maybe(tf.constant(due))) for due in (False, True, False, True)] == [
        -1,
        10,
        -1,
        20,
    ]
    assert calls.numpy() == 2


@pytest.mark.parametrize(("start", "most", "expected"), [(1, 9, 16), (50, 9, 100), (50, 1, 100)])
def test_do_while_steps_once_and_then_while_there_is_more(start, most, expected):
    double = compiled(lambda x: do_while(lambda x: 2 * x, lambda x: x < 10, x, most=most))
    assert int(double(tf.constant(start))) == expected


def test_fusing_traces_a_function_once():
    fuse, traces = with_xla(), []

    def square(x):
        traces.append(x)
        return x * x

    assert [float(fuse(square)(tf.constant(x))) for x in (2.0, 3.0)] == [4, 9]
    assert len(traces) == 1


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("documented_api", [False, True])
def test_a_direct_call_is_a_call(documented_api, jit_compile, monkeypatch):
    if documented_api:
        monkeypatch.setattr(direct_call, "execute", None)
    total = tf.Variable(0.0)

    def add(x, scale):
        total.assign_add(tf.reduce_sum(x))
        return {"scaled": x * scale, "nothing": None, "running": total.read_value()}

    call = direct_call.DirectCall(add, jit_compile=jit_compile, any_batch=True)
    first = call(np.float32([[1], [2]]), tf.constant([2.0]))
    second = call(np.float32([[4]]), np.float32([3]))
    np.testing.assert_equal([first, second], [[3, [[2], [4]]], [7, [[12]]]])

    def clear():
        total.assign(0)

    assert direct_call.DirectCall(clear, jit_compile=jit_compile)() == []
    assert total.numpy() == 0


@pytest.mark.parametrize("dtype", ["float64", "uint8"])
def test_a_compiled_call_sees_what_is_written_to_a_shared_array(dtype):
    array, tensor = direct_call.shared_array((3, 5), dtype)
    call = direct_call.DirectCall(lambda x: x + x, jit_compile=True)
    assert not call(tensor)[0].any()
    array[1] = 7
    np.testing.assert_array_equal(call(tensor)[0], 2 * array)
