about: >
  Direct and the prompting planners in goal-driven conversations, on 30 test cases of each of three tasks, with small
  models on every side. GDP-Zero plays five cases with a reduced search, beside Direct on the same five. Read the
  result beside `harness probe --assessor HuggingFaceTB/SmolLM2-360M-Instruct`.
hardware: two CPU cores, 12 GB of memory and four hours or more. It calls no paid service.
defaults:
  task: [esconv, persuasionforgood, craigslistbargain]
  profile: quick
  simulator: HuggingFaceTB/SmolLM2-360M-Instruct
  limit: 30
  # Room for all 30 transcripts, or the assessor would reread them in the last turns.
  set: {task.protocol: ppdpp, models.simulator.prefix_cache_gb: 2}
runs:
  - method: [direct, proactive, procot, ane, icl-aif]
  - {method: direct, name: direct-on-five, limit: 5}
  - method: gdp-zero
    limit: 5
    set: {method.simulations: 4, method.prior_samples: 4, method.reactions: 2}
