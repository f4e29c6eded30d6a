"""NVIDIA's closed GPU library, which SAPIEN would download and load unasked, with no checksum."""

from pathlib import Path


def find_missing_gpu_library() -> str | None:
    """Return the error message, or None if the library is installed."""
    from crosslab_adapters.physx.bindings import physx  # the adapter imports without SAPIEN

    library = Path.home() / ".sapien" / "physx" / physx.version() / "libPhysXGpu_64.so"
    if library.exists():
        return None
    return (
        f"physx on a GPU needs NVIDIA's {library}; SAPIEN fetches it from GitHub if you run: "
        "python -c 'import sapien; sapien.physx.enable_gpu()'"
    )
