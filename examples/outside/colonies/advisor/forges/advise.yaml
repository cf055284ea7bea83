description: Answer a question about a contract.
evidence: [contract, contract_review]
prompt: |
  Contract: {{ evidence.contract }}
  Review: {{ evidence.contract_review }}
  Question: {{ question }}
