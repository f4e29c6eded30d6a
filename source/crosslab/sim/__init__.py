"""Physics: scenes, the engine protocol, kinematics, controllers and worker processes."""
