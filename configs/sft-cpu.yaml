# One epoch of SFT on two CPU cores, scored on ESConv's whole test split.
method: {name: sft, request: false}
task: esconv
model: HuggingFaceTB/SmolLM2-135M-Instruct
judge: none
decoding: {temperature: 0, max_tokens: 64}
train:
  epochs: 1
  batch_size: 32
  learning_rate: 0.001
  lora_layers: 12
  microbatch_tokens: 4096
  validate_every: 128
  validation_turns: 256
