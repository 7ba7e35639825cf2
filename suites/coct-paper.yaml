about: >
  Tables 2, 3, 6 and 8 of the CoCT paper (arXiv:2510.18434), under its own protocol. It calls GPT-4o, which is paid.
  Table 6's human ratings come from `harness rate`, and Table 7 is coct-distillation.yaml.
hardware: eight 80 GB GPUs with vLLM, as in the paper; access to both Llama models; and OPENAI_API_KEY.
defaults:
  judge: none
  simulator: openai:gpt-4o
  # With the 512 tokens of a call that reasons, this is the paper's window of 4,096.
  decoding: {max_prompt_tokens: 3584, prefill: false, format: free}
runs:
  # Table 2 on Llama 3
  - <<: &llamas
      model: [&small "vllm:meta-llama/Meta-Llama-3-8B-Instruct", &large "vllm:meta-llama/Meta-Llama-3-70B-Instruct"]
      models.responder: &engine {tensor_parallel_size: 8, max_model_len: 4096}
      task: [dailydialog, multiwoz, esconv, empatheticdialogues]
    method: [self-refine, ps, tot, sot, coct]
  - {<<: *llamas, name: direct, method: direct, method.ask_strategy: false}
  - {<<: *llamas, name: direct-refine, method: direct-refine, method.single_call: true}
  - {<<: *llamas, name: ecot, method: ecot, method.topics: true}
  - {<<: *llamas, method: rag, model: *large, task: [dailydialog, esconv, empatheticdialogues]}
  # Table 2 on GPT-4o
  - <<: &gpt {model: "openai:gpt-4o", task: [dailydialog, esconv]}
    method: [self-refine, rag, coct]
  - {<<: *gpt, name: direct, method: direct, method.ask_strategy: false}
  - {<<: *gpt, name: direct-refine, method: direct-refine, method.single_call: true}
  - {<<: *gpt, name: ecot, method: ecot, method.topics: true}
  # Table 3. The paper does not name its responder.
  - <<: &cskills {model: *small, models.responder: *engine, task: cskills}
    method: [rag, coct]
  - {<<: *cskills, name: direct, method: direct, method.ask_strategy: false}
  - {<<: *cskills, name: csim, method: csim, method.variant: lookahead}
  # Table 6
  - <<: &ablation {method: coct, model: *small, models.responder: *engine, task: esconv}
    name: coct without strategy
    method.concept_types: [emotion, topic]
  - {<<: *ablation, name: coct without emotion, method.concept_types: [strategy, topic]}
  - {<<: *ablation, name: coct with free concepts, method.free: true}
  # Table 8. Table 2 has <>.
  - {<<: *llamas, method: coct, task: esconv, method.delimiter: ["^", "#", "@", "[]", "&"]}
compare:
  # Table 6. The paper's judge is told to weigh the strategy but is not shown one, so this judges quality.
  - a: [coct without strategy, coct without emotion, coct with free concepts, coct]
    task: esconv
    model: *small
    b: reference
    judge: openai:gpt-4o
