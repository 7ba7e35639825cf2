about: >
  Whether ToSCA needs both of its levels, under the local judge. The whole is set against its two ablations, and
  against its own responder under a random planner and under each fixed strategy.
hardware: two CPU cores, 8 GB of memory and about two hours. It calls no paid service.
defaults:
  task: esconv
  profile: quick
  limit: 390
  set:
    task.turns_per_dialogue: 2
    train.iterations: 32
    train.turns_per_iteration: 32
    train.validate_every: 16
    train.validation_turns: 64
    train.dqn.batch_size: 16
runs:
  - {name: start, method: tosca, set: {train.iterations: 0}}
  - {name: whole, method: tosca, start_from: start}
  - {name: ablated, method: tosca, start_from: start, set: {method.without: [high-level, low-level]}}
  - name: imposed
    checkpoint_from: whole
    set:
      method.strategy:
        - random
        - Question
        - Restatement or Paraphrasing
        - Reflection of feelings
        - Self-disclosure
        - Affirmation and Reassurance
        - Providing Suggestions
        - Information
        - Others
compare:
  - {a: [start, ablated, imposed], b: whole}
