description: Talks to customers.
culture: {temperature: 0, max_tokens: 100, refusal_threshold: 0.5, knowledge_refresh: 1h}
limits: {concurrency: 8, queue: 200}
