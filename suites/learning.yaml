about: >
  Whether ToSCA beats the policy that it starts from, at the default rates: three seeds with SmolLM2-135M and one with
  360M. Then a short run of each other RL method, beside its own start. The judge is the reward, so afterwards add
  another, such as that of examples/next_sentence.py, with `harness score`.
hardware: two CPU cores, 8 GB of memory and about five hours. It calls no paid service.
defaults:
  task: esconv
  profile: quick
  limit: 390
  set: {task.turns_per_dialogue: 2}
runs:
  - {name: start, method: tosca, seed: [0, 1, 2], set: {train.iterations: 0}}
  - name: trained
    method: tosca
    seed: [0, 1, 2]
    start_from: start
    set: &long
      train.iterations: 32
      train.turns_per_iteration: 32
      train.validate_every: 16
      train.validation_turns: 64
      train.dqn.batch_size: 16
  - {name: start-360m, method: tosca, model: HuggingFaceTB/SmolLM2-360M-Instruct, set: {train.iterations: 0}}
  # Half as many turns, since each costs nearly three times as much.
  - {name: trained-360m, method: tosca, start_from: start-360m, set: {<<: *long, train.iterations: 16, train.validate_every: 8}}
  # These three methods have one prompt and one start.
  - {name: unguided-start, method: ppo, set: {train.iterations: 0}}
  - {method: [ppo, grpo, dat], start_from: unguided-start}
  - {name: archer-start, method: archer, set: {train.iterations: 0}}
  - {name: archer-trained, method: archer, start_from: archer-start}
compare:
  - {a: trained, b: start}
  - {a: trained-360m, b: start-360m}
  - {a: [ppo, grpo, dat], b: unguided-start}
  - {a: archer-trained, b: archer-start}
