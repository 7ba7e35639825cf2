about: >
  ToSCA with LoRA under five discounts for its planner.
  The paper (arXiv:2608.21969, Figure 4) does not list its values in the text, so these are ours. It calls GPT-4o, which
  is paid.
hardware: one 80 GB GPU, access to the Llama models, and OPENAI_API_KEY.
defaults:
  method: tosca
  task: esconv
  split: validation  # a setting must not be chosen on the test split
  model: meta-llama/Llama-3.1-8B-Instruct
  planner: meta-llama/Llama-3.2-1B-Instruct
  reward: openai:gpt-4o
  simulator: openai:gpt-4o
  decoding: {format: free}
runs:
  - set: {train.dqn.gamma: [0.7, 0.8, 0.85, 0.9, 0.95]}
