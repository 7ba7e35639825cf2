about: >
  Whether ToSCA learns as well when an iteration's 64 turns come from 64 episodes at once as from eight, under the
  reward in examples/stages.py. The budget and the number of the planner's updates are those of hierarchy-stages.yaml.
hardware: two CPU cores, 8 GB of memory and about an hour. It calls no paid service.
defaults:
  task: esconv
  profile: quick
  plugins: [examples/stages.py]
  reward: stages
  judge: stages
  limit: 390
  set:
    task.turns_per_dialogue: 2
    train.iterations: 16
    train.turns_per_iteration: 64
    train.ppo.batch_size: 32
    train.validation_turns: 0  # the last weights are compared, so that no choice of checkpoint blurs the difference
    train.dqn.batch_size: 16
    train.dqn.updates: 4
runs:
  - {name: start, method: tosca, set: {train.iterations: 0}}
  - {name: wide, method: tosca, start_from: start}
  - {name: narrow, method: tosca, start_from: start, set: {train.parallel_episodes: 8}}
compare:
  - {a: wide, b: [narrow, start]}
