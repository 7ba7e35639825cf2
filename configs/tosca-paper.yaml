# The ToSCA paper's set-up. It needs eight 80 GB GPUs or more, and calls a paid service: see docs/training.md.
method: tosca
task: esconv
profile: tosca-paper
reward: openai:gpt-4o
simulator: openai:gpt-4o
train:
  save_every: 20
