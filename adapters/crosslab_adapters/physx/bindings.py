"""SAPIEN, imported without its warnings about rendering, which is never used here."""

import warnings

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Failed to find (system libvulkan|Vulkan ICD|glvnd ICD)")
    from sapien import Entity, Pose, Scene, physx

__all__ = ["Entity", "Pose", "Scene", "physx"]
