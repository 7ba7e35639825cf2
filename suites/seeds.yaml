about: >
  Three seeds each of Direct, SFT and ToSCA with SmolLM2-135M-Instruct, trained for long enough to learn, on two turns
  from every ESConv test dialogue. ToSCA stands beside the model that it starts from.
hardware: two CPU cores, 8 GB of memory and several hours. It calls no paid service.
defaults:
  task: esconv
  profile: quick
  limit: 390
  seed: [0, 1, 2]
  set: {task.turns_per_dialogue: 2}
runs:
  - method: direct
  - {method: sft, set: {train.turns: 2048, train.epochs: 1}}
  - {name: tosca-start, method: tosca, set: {train.iterations: 0}}
  - name: tosca
    method: tosca
    start_from: tosca-start
    set:
      train.iterations: 32
      train.turns_per_iteration: 32
      train.validate_every: 16
      train.validation_turns: 64
      train.dqn.batch_size: 16
compare:
  - {a: tosca, b: [tosca-start, sft, direct]}
  - {a: sft, b: direct}
