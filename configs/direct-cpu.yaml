# The baseline for sft-cpu.yaml: the same model, turns and decoding.
method: direct
task: esconv
model: HuggingFaceTB/SmolLM2-135M-Instruct
judge: none
decoding: {temperature: 0, max_tokens: 64}
