"""The arithmetic of the lean layers.

XLA has a quick kernel for a plain matrix product, and slow ones for a small convolution, for a sum
along an axis, and for a product whose left side is transposed. So these use only the first kind.
"""

from collections.abc import Callable

import tensorflow as tf

MAX_UNROLLED = 8  # a product over so few terms is cheaper written out than as a call
WIDE = 256  # features, from which reading down a column overflows the cache
LINE = 16  # floats in a cache line
LARGE_KERNEL = 1_000_000  # weights

Pair = tuple[int, int]
WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor, ...]]]


@tf.custom_gradient
def affine(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> WithGradient:
    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
        if dy.shape[1] <= MAX_UNROLLED:
            dx = _product(dy, tf.transpose(kernel))
        elif kernel.shape.num_elements() < LARGE_KERNEL:
            dx = tf.matmul(dy, kernel, transpose_b=True)
        else:  # transpose the batch, which is far smaller
            dx = tf.transpose(kernel @ tf.transpose(dy))
        if x.shape[1] >= WIDE and x.shape[1] % LINE == 0:
            return dx, _transposed_by_lines(x) @ dy, _column_sums(dy)
        both = _transposed_with_ones(x) @ dy
        return dx, both[:-1], both[-1]

    return _product(x, kernel) + bias, gradients


@tf.custom_gradient
def normalize(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: tf.Tensor) -> WithGradient:
    centred = x - _row_means(x)
    scale = tf.math.rsqrt(_row_means(centred * centred) + epsilon)
    normal = centred * scale

    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
        d_normal = dy * gamma
        dx = scale * (d_normal - _row_means(d_normal) - normal * _row_means(d_normal * normal))
        return dx, _column_sums(dy * normal), _column_sums(dy), None

    return normal * gamma + beta, gradients


def convolve(strides: Pair, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> WithGradient:
    """For large images, which oneDNN convolves."""

    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
        def of_kernel(rows: slice) -> tf.Tensor:
            return tf.compat.v1.nn.conv2d_backprop_filter(
                x[rows], kernel.shape, dy[rows], [1, *strides, 1], "VALID"
            )

        # The first layer comes last, with nothing to run beside it. In halves, it fills two cores.
        half = (x.shape[0] or 0) // 2 if x.shape[3] < LINE else 0
        parts = [slice(half), slice(half, None)] if half else [slice(None)]
        d_bias = _column_sums(tf.reshape(dy, (-1, dy.shape[3])))
        return _to_image(dy, kernel, x, strides), tf.add_n(list(map(of_kernel, parts))), d_bias

    return tf.nn.bias_add(tf.nn.conv2d(x, kernel, strides, "VALID"), bias), gradients


def convolve_patches(
    strides: Pair, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor
) -> WithGradient:
    """For small images: a row for each patch, copied in the longest runs there are."""
    (tall, wide, channels, filters), (_, height, width, _) = kernel.shape, x.shape
    lines = tf.reshape(x, (-1, height, width * channels))
    lefts = range(0, width - wide + 1, strides[1])
    runs = tf.stack([lines[..., left * channels : (left + wide) * channels] for left in lefts], 2)
    patches = tf.concat(
        [runs[:, top : top + height - tall + 1 : strides[0]] for top in range(tall)], axis=3
    )
    rows = tf.reshape(patches, (-1, patches.shape[3]))

    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
        flat = tf.reshape(dy, (-1, filters))
        d_kernel = _transposed_by_product(_transposed_by_product(flat) @ rows)
        return (
            _to_image(dy, kernel, x, strides),
            tf.reshape(d_kernel, kernel.shape),
            _column_sums(flat),
        )

    y = rows @ tf.reshape(kernel, (-1, filters)) + bias
    return tf.reshape(y, (-1, *patches.shape[1:3], filters)), gradients


def interleave_four(planes: tf.Tensor) -> tf.Tensor:
    """Bytes of [batch, 4, height, width] as [batch, height, width, 4], moved a word at a time."""
    first, second, third, fourth = (tf.cast(x, tf.int32) for x in tf.unstack(planes, axis=1))
    return tf.bitcast(first + 256 * (second + 256 * (third + 256 * fourth)), tf.uint8)


def _to_image(dy: tf.Tensor, kernel: tf.Tensor, x: tf.Tensor, strides: Pair) -> tf.Tensor:
    """A convolution's gradient for its input. For pixels nothing reads it, and it is pruned."""
    return tf.compat.v1.nn.conv2d_backprop_input(tf.shape(x), kernel, dy, [1, *strides, 1], "VALID")


def _transposed_with_ones(x: tf.Tensor) -> tf.Tensor:
    """The last row yields a bias's gradient, and keeps XLA from folding the transpose in."""
    return tf.concat([tf.transpose(x), tf.ones((1, tf.shape(x)[0]), x.dtype)], axis=0)


def _transposed_by_lines(x: tf.Tensor) -> tf.Tensor:
    """Whole cache lines are moved first, and then transposed within."""
    count = x.shape[1] // LINE
    lines = tf.transpose(tf.reshape(x, (-1, count, LINE)), (1, 0, 2))
    return tf.reshape(_transposed_by_product(lines), (x.shape[1], -1))


def _transposed_by_product(x: tf.Tensor) -> tf.Tensor:
    """For few columns. The product's own routine transposes far faster than XLA's loop."""
    identity = tf.eye(x.shape[-1], batch_shape=x.shape[:-2], dtype=x.dtype)
    return tf.matmul(identity, x, transpose_b=True)


def _product(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    if (terms := a.shape[1]) > MAX_UNROLLED:
        return a @ b
    return tf.add_n(list(map(tf.multiply, tf.split(a, terms, axis=1), tf.split(b, terms))))


def _row_means(x: tf.Tensor) -> tf.Tensor:
    return x @ tf.fill((x.shape[1], 1), 1 / x.shape[1])


def _column_sums(x: tf.Tensor) -> tf.Tensor:
    return (tf.ones((1, tf.shape(x)[0]), x.dtype) @ x)[0]
