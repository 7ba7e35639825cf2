"""The work that fills a run folder: training, generating, scoring and analysing."""
