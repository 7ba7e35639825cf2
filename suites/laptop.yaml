about: >
  Every method and both floors on the same 150 ESConv test turns, with SmolLM2-135M-Instruct and the quick
  profile's training, then Direct and two checkpoints on EmpatheticDialogues. It is too small to judge a method by.
hardware: two recent CPU cores, 8 GB of memory and about four hours. It calls no paid service.
defaults: {task: esconv, profile: quick}
runs:
  - method: [constant, previous]
  - method: [direct, direct-refine, self-refine, ecot, fsm, ps, sot, tot, rag, csim, coct]
  - method: [proactive, procot, ane, icl-aif]
  - {method: gdp-zero, set: {method.simulations: 3, method.prior_samples: 3, method.reactions: 2}}
  - method: [sft, ecot-sft, emofsm, coct-distill, dqn, ppo, grpo, archer, dat, ppdpp, tosca]
  - {method: direct, task: empatheticdialogues}
  - {checkpoint_from: [sft, tosca], task: empatheticdialogues}
compare:
  - {a: [direct, coct, sft, tosca], b: reference, task: esconv, judge: local}
  - {a: [coct, sft, tosca], b: direct, task: esconv, judge: local}
  - {a: sft, b: archer, task: esconv, judge: local}
