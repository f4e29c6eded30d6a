name: crosslab

x-cpu: &cpu
  build:
    context: .
    dockerfile: docker/Dockerfile
  # If your uid is not 1000: export CROSSLAB_USER="$(id -u):$(id -g)"
  user: "${CROSSLAB_USER:-1000:1000}"
  init: true
  shm_size: 2gb
  volumes:
    - ./runs:/app/runs
    - kernels:/home/crosslab/.cache

x-gpu: &gpu
  <<: *cpu
  profiles: [gpu]
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: all
            capabilities: [gpu]

services:
  eval-matrix:
    <<: *cpu
    entrypoint: [crosslab, matrix]
  train:
    <<: *cpu
    entrypoint: [crosslab, train]
  test:
    <<: *cpu
    entrypoint: [scripts/test.sh, -p, "no:cacheprovider"]
  eval-matrix-gpu:
    <<: *gpu
    entrypoint: [crosslab, matrix, --device, cuda]
  train-gpu:
    <<: *gpu
    entrypoint: [crosslab, train, --device, cuda]
  # Set ACCEPT_EULA=Y once you have read NVIDIA's licence; see docs/isaac-lab.md.
  isaaclab:
    <<: *gpu
    profiles: [isaaclab]
    build:
      context: .
      dockerfile: docker/Dockerfile.isaaclab
    environment: [ACCEPT_EULA]
    command: [doctor]

volumes:
  kernels:
