# With no model named here, COLONY_MODEL is used, or else the model that runs on this machine.
# model: openai:NAME
culture:
  temperature: 0
  max_tokens: 400
limits:
  concurrency: 8
