"""A portable scene as USD, for Isaac Lab's Newton and PhysX backends alike."""
