about: >
  ToSCA with LoRA under other weights for its KL penalty and its intrinsic reward, one at a time.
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
  - name: tosca
  - set: {train.ppo.beta1: [0, 0.001, 0.1]}
  - set: {train.ppo.beta2: [0, 0.001, 0.1]}
