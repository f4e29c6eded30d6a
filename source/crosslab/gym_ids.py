"""Registers the tasks with Gymnasium, without loading them."""

import gymnasium

# The version of a task's contract is that of its id.
SHIPPED = ("Grasp-v1", "Insertion-v1", "Kangaroo-v1", "Push-v1", "Reach-v1")


def register() -> None:
    for name in *SHIPPED, "Task-v0":
        gymnasium.register(
            f"crosslab/{name}",
            entry_point="crosslab.env.wrappers.gym:SingleEnv",
            vector_entry_point="crosslab.env.wrappers.gym:BatchedEnv",
            kwargs={"task": name.partition("-")[0].lower()} if name in SHIPPED else {},
        )
