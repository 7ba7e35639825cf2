about: >
  Whether RL beats the policy that it starts from, at the default rates: ToSCA with SmolLM2-360M, and then a short run
  of each other method with 135M. The judge is the reward, so afterwards add another, such as that of
  examples/next_sentence.py, with `harness score`. seeds.yaml trains ToSCA with 135M.
hardware: two CPU cores, 8 GB of memory and several hours. It calls no paid service.
defaults:
  task: esconv
  profile: quick
  limit: 390
  set: {task.turns_per_dialogue: 2}
runs:
  - {name: start-360m, method: tosca, model: HuggingFaceTB/SmolLM2-360M-Instruct, set: {train.iterations: 0}}
  - name: trained-360m
    method: tosca
    start_from: start-360m
    set:
      train.iterations: 16  # half of those in seeds.yaml, since each costs nearly three times as much
      train.turns_per_iteration: 32
      train.validate_every: 8
      train.validation_turns: 64
      train.dqn.batch_size: 16
  # These three methods have one prompt and one start.
  - {name: unguided-start, method: ppo, set: {train.iterations: 0}}
  - {method: [ppo, grpo, dat], start_from: unguided-start}
  - {name: archer-start, method: archer, set: {train.iterations: 0}}
  - {name: archer-trained, method: archer, start_from: archer-start}
compare:
  - {a: trained-360m, b: start-360m}
  - {a: [ppo, grpo, dat], b: unguided-start}
  - {a: archer-trained, b: archer-start}
