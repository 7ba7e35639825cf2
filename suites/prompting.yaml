about: >
  The prompting methods with SmolLM2-360M-Instruct, on the 150 ESConv test turns of laptop.yaml. Then Direct, ECoT and
  CoCT with SmolLM2-135M-Instruct on the CoCT paper's four other tasks.
hardware: two CPU cores, 8 GB of memory and several hours. It calls no paid service.
defaults: {profile: quick}
runs:
  - <<: &larger {task: esconv, model: HuggingFaceTB/SmolLM2-360M-Instruct}
    method: [direct, direct-refine, self-refine, ecot, fsm, ps, sot, tot, rag, csim, coct]
  - {<<: *larger, method: [proactive, procot, ane, icl-aif]}
  - {<<: *larger, method: gdp-zero, set: {method.simulations: 3, method.prior_samples: 3, method.reactions: 2}}
  - {method: [direct, ecot, coct], task: [dailydialog, empatheticdialogues, multiwoz, cskills]}
compare:
  - {a: coct, b: [direct, ecot]}
