about: >
  How often each prompting method falls back or is cut off, with its forms constrained and free, on two small models.
  docs/methods.md gives the tables.
hardware: any laptop, for several hours. vLLM is faster, with `--model vllm:NAME` for each model in turn.
defaults:
  profile: quick
  split: validation
  limit: 60
  task.turns_per_dialogue: 5
  judge: none
runs:
  - model: [HuggingFaceTB/SmolLM2-135M-Instruct, HuggingFaceTB/SmolLM2-360M-Instruct]
    decoding.format: [constrained, free]
    task: [esconv, dailydialog]
    method: [direct, coct, direct-refine, self-refine, ecot, fsm, ps, rag, csim, sot, tot]
