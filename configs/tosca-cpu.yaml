# ToSCA on two CPU cores, scored on two turns from every ESConv test dialogue.
# Add --set train.iterations=0 for its start.
method: {name: tosca, history: 1}
task: {name: esconv, turns_per_dialogue: 2}
model: HuggingFaceTB/SmolLM2-135M-Instruct
train:
  iterations: 20
  turns_per_iteration: 32
  reply_tokens: 48
  lora_rank: 8
  lora_layers: 8
  validate_every: 10
  validation_turns: 64
  dqn: {batch_size: 16, updates: 2}
