url: ${REVIEW_URL}
headers: {Authorization: "Bearer ${REVIEW_KEY}"}
intents:
  contract_review:
    description: Find the risky clauses of a contract.
    input:
      type: object
      required: [id, text]
      properties: {id: {type: string}, text: {type: string}}
    output:
      type: object
      required: [risk, clauses]
      properties:
        risk: {enum: [low, high]}
        clauses: {type: array, items: {type: string}}
    side_effects: false
    path: /contracts/{id}/review
    body:
      document: {content: text}
    result:
      risk: analysis.level
      clauses: analysis.hits[].sentence
