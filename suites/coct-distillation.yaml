about: >
  Table 7 of the CoCT paper (arXiv:2510.18434): Llama-3-70B before and after learning from GPT-4o's CoCT replies. The paper
  gives no training settings, so these are our LoRA defaults. It calls GPT-4o, which is paid.
hardware: >
  one GPU with 180 GB, since a LoRA run holds the whole model on each; access to the model; and OPENAI_API_KEY. For one
  80 GB GPU, add `--model meta-llama/Meta-Llama-3-8B-Instruct`.
defaults:
  task: esconv
  model: meta-llama/Meta-Llama-3-70B-Instruct
  judge: none
  decoding: {max_prompt_tokens: 3584, prefill: false, format: free}
runs:
  - method: coct
  - {method: coct-distill, roles: {teacher: "openai:gpt-4o"}, train.gradient_checkpointing: true}
compare:
  - {a: coct-distill, b: coct}
