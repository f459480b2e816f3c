name: liequad

services:
  cpu:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        USER_ID: ${USER_ID:-1000}
    init: true
    stop_grace_period: 1m
    # With no value here, each comes from the shell that starts the container.
    environment:
      - WANDB_API_KEY
      - WANDB_ENTITY
      - WANDB_MODE
    volumes:
      - type: bind
        source: ../logs
        target: /home/liequad/logs
        # Docker would make it as root, and training could not write there.
        bind:
          create_host_path: false
      - cache:/home/liequad/.cache

  gpu:
    extends: cpu
    profiles: [gpu]
    gpus: all
    # NCCL passes gradients between GPUs through shared memory.
    shm_size: 2gb

volumes:
  cache:
