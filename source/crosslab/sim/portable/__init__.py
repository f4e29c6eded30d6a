"""What engines other than MuJoCo share: one plain form of a scene, its forces and its probes."""
