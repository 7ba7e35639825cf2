about: ToSCA, trained for four iterations, and two prompting methods on the bundled sample dialogues.
hardware: two CPU cores, 4 GB of memory and a few minutes.
defaults: {task: sample}
runs:
  - {method: tosca, set: {train.iterations: 4}}
  - method: [direct, fsm]
compare:
  - {a: tosca, b: [direct, reference], judge: local}
