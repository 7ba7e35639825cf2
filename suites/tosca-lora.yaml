about: >
  Tables 3 to 6 of the ToSCA paper (arXiv:2608.21969) with its models, but LoRA and our defaults in place of full
  fine-tuning. It calls GPT-4o, which is paid; `--set reward=local --set simulator=replay` does not.
hardware: one 80 GB GPU, access to both Llama models, and OPENAI_API_KEY.
defaults:
  model: meta-llama/Llama-3.1-8B-Instruct
  planner: meta-llama/Llama-3.2-1B-Instruct
  reward: openai:gpt-4o
  simulator: openai:gpt-4o
  decoding: {format: free}
runs:
  # Table 3. On DailyDialog the paper's window is 1,024 tokens.
  - method: [direct, direct-refine, self-refine, ecot, sot, tot, ps, fsm, sft, ecot-sft, emofsm, dqn, dat, tosca]
    task: dailydialog
    set: {decoding.max_prompt_tokens: 1024}
  - {method: archer, task: dailydialog, start_from: sft, set: {decoding.max_prompt_tokens: 1024}}
  # Table 4
  - method: [direct, direct-refine, self-refine, ecot, sot, tot, ps, fsm, sft, ecot-sft, emofsm, dqn, dat, tosca]
    task: esconv
  - {method: archer, task: esconv, start_from: sft}
  # Table 5, from the ESConv checkpoints
  - {method: [direct, ecot, sot, tot, ps, fsm], task: empatheticdialogues}
  - {task: empatheticdialogues, checkpoint_from: [dqn on esconv, dat on esconv, archer on esconv, tosca on esconv]}
  # Table 6
  - method: tosca
    task: dailydialog
    set: {method.without: [high-level, low-level, im], decoding.max_prompt_tokens: 1024}
