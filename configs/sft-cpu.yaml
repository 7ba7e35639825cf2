# About an hour of SFT on two slow CPU cores, which is half of ESConv's training turns. Scored on the whole test split.
method: {name: sft, request: false}
task: esconv
model: HuggingFaceTB/SmolLM2-135M-Instruct
judge: none
decoding: {temperature: 0, max_tokens: 64}
train:
  epochs: 1
  turns: 6144
  batch_size: 32
  learning_rate: 0.001
  lora_layers: 12
  validate_every: 96
  validation_turns: 128
