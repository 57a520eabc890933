# `make cluster GPU=1`: one worker that has all of the machine's GPUs. Ray gives each pack its own.
services:
  worker:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
