"""The JSON of TF Serving's REST API: predict requests, their replies, status and metadata."""

import json
from collections.abc import Mapping
from typing import Any

from qvkeras.envs.spaces import MASK, Leaf
from qvkeras.errors import InputError
from qvkeras.exports.formats import SIGNATURE
from qvkeras.exports.policy import Policy
from qvkeras.networks.outputs import output_shapes
from qvkeras.spec.documents import refuse_repeats

Json = dict[str, Any]

_KEYS = {"instances", "inputs", "signature_name"}
_DTYPES = {"float32": "DT_FLOAT"}  # the others are named as in NumPy


def predict(policy: Policy, body: bytes, max_batch: int) -> Json:
    """The reply to a predict request, in the request's own form: rows or columns."""
    request, leaves = _request(body), policy.card.spaces.leaves
    if "instances" in request:
        columns = _columns_of_rows(request["instances"], leaves, max_batch)
    else:
        columns = _named(request["inputs"], leaves)
        for column in columns.values():
            _check_batch_size(column, max_batch)
    outputs = policy.answer(columns)
    _refuse_booleans(columns, leaves)
    if "inputs" in request:
        return {"outputs": outputs}
    rows = range(len(outputs["action"]))
    return {"predictions": [{name: x[row] for name, x in outputs.items()} for row in rows]}


def version_status(version: int, *, available: bool) -> Json:
    # The cause names folders of this machine, so it goes only to the log.
    failure = {
        "error_code": "DATA_LOSS",
        "error_message": "It does not load: see the server's log.",
    }
    return {
        "version": str(version),
        "state": "AVAILABLE" if available else "END",
        "status": {"error_code": "OK", "error_message": ""} if available else failure,
    }


def metadata(name: str, version: int, policy: Policy) -> Json:
    spaces = policy.card.spaces
    outputs = {
        output: ("int64" if output == "action" else "float32", shape)
        for output, shape in output_shapes(policy.card.agent, spaces).items()
    }
    signature = {
        "inputs": {
            leaf.name: _tensor_info(f"{SIGNATURE}_{leaf.name}:0", leaf.dtype, leaf.shape)
            for leaf in spaces.leaves
        },
        "outputs": {
            output: _tensor_info(f"StatefulPartitionedCall:{index}", *form)
            for index, (output, form) in enumerate(outputs.items())
        },
        "method_name": "tensorflow/serving/predict",
    }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": {SIGNATURE: signature}}},
    }


def _tensor_info(name: str, dtype: str, shape: tuple[int, ...]) -> Json:
    dimensions = [{"size": str(size), "name": ""} for size in (-1, *shape)]
    return {
        "dtype": _DTYPES.get(dtype, f"DT_{dtype.upper()}"),
        "tensor_shape": {"dim": dimensions, "unknown_rank": False},
        "name": name,
    }


def _request(body: bytes) -> Json:
    try:
        request = json.loads(body, object_pairs_hook=refuse_repeats)
    except UnicodeDecodeError:
        raise InputError("The body is not Unicode text. Send UTF-8 JSON, uncompressed.") from None
    except RecursionError:
        raise InputError("The body nests far deeper than any input's shape.") from None
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {str(error)[:200]}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError('The body must be a JSON object with either "instances" or "inputs".')
    if unknown := request.keys() - _KEYS:
        raise InputError(f"Unknown key {min(unknown)[:60]!r}. A request takes {sorted(_KEYS)}.")
    if request.get("signature_name", "") not in ("", SIGNATURE):
        raise InputError(f'The only signature_name is "{SIGNATURE}".')
    return request


def _columns_of_rows(rows: Any, leaves: tuple[Leaf, ...], max_batch: int) -> Json:
    if not isinstance(rows, list) or not rows:
        raise InputError('"instances" must be a list of one or more observations.')
    _check_batch_size(rows, max_batch)
    named = [_named(row, leaves) for row in rows]
    if any(row.keys() != named[0].keys() for row in named):
        raise InputError("Every instance must name the same inputs.")
    return {name: [row[name] for row in named] for name in named[0]}


def _named(value: Any, leaves: tuple[Leaf, ...]) -> Json:
    if isinstance(value, dict):
        return value
    if len(leaves) > 1:
        names = [leaf.name for leaf in leaves]
        raise InputError(f"This policy has several inputs. Give an object with the keys {names}.")
    return {leaves[0].name: value}


def _check_batch_size(batch: Any, max_batch: int) -> None:
    if isinstance(batch, list) and len(batch) > max_batch:
        raise InputError(
            f"A batch of {len(batch):,} is over the limit of {max_batch:,}. "
            "Split it, or raise the server's --max-batch."
        )


def _refuse_booleans(columns: Mapping[str, Any], leaves: tuple[Leaf, ...]) -> None:
    """NumPy would quietly read them as 1 and 0."""
    for leaf in leaves:
        if leaf.name != MASK and leaf.dtype != "bool" and _has_boolean(columns[leaf.name]):
            raise InputError(f"{leaf.name} must hold numbers, not true or false.")


def _has_boolean(values: list[Any]) -> bool:
    """`values` is known to have a regular shape."""
    if values and isinstance(values[0], list):
        return any(map(_has_boolean, values))
    return bool in map(type, values)
