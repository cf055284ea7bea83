description: Answers questions about a contract with a model that we do not trust.
sandbox: true
