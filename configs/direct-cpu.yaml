# The baseline for sft-cpu.yaml: the same model, turns and decoding. Without examples this model ignores the form.
method: {name: direct, examples: true}
task: esconv
model: HuggingFaceTB/SmolLM2-135M-Instruct
judge: none
decoding: {temperature: 0, max_tokens: 64}
