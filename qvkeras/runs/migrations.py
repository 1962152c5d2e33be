"""Bringing what an earlier release stored into the present format, as it is read."""

from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def checkpoint_1_to_2(facts: dict[str, Any], old: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Format 1 had one copy of the environment, and so no axis for it. The rings are unchanged."""
    steps, episodes, updates, action, held = old["agent/position"].tolist()
    open_episode = old["agent/tally"]
    arrays = {
        "clock/counts": np.array([steps, episodes]),
        "actor/choices": np.array([[action, held, old.get("agent/strayed", 0)]], np.int32),
        "tally/open": open_episode[None],
    }
    for key, array in old.items():
        group, _, name = key.partition("/")
        if key == "networks/moments":  # lagging copies read the live ones
            for owner in ("scaling", "copied_scaling"):
                arrays[f"networks/{owner}/vector"] = array.astype(np.float64)
        elif key == "replay/frames_written":
            arrays["store/next_frames"] = array[None]
        elif key == "environment/state":
            arrays["environment/states"] = np.append(array, open_episode[1])[None]
        elif key == "environment/actions":
            arrays["environment/taken/0"] = array
            arrays["environment/episode_numbers"] = np.array([episodes])
        elif group in ("optimizers", "replay"):
            arrays[f"learner/{name}"] = array
        elif group == "observation":
            arrays[f"actor/observations/{name}"] = array[None]
        elif group in ("networks", "best"):
            arrays[key] = array
    standing = facts["standing"] | {"judged_episodes": episodes}
    standing.pop("first_round", None)
    standing["played_at"] = standing["judged_at"]
    counts = {"steps": steps, "episodes": episodes, "updates": updates}
    added = {"format_version": 2, "counts": counts, "standing": standing, "ledger": {}}
    return facts | added, arrays
