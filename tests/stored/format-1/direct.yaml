method: direct
task: sample
limit: 4
judge: vowels
set:
  decoding.max_tokens: 6
  models.responder.dtype: float32
  models.responder.device: cpu
