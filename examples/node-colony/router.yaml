intent_mapping:
  - intent: quote
    description: The price of sending a parcel to a recorded address.
    colonies:
      - name: courier
        endpoint: http://127.0.0.1:8001/execute
        token_env: COURIER_TOKEN
        side_effects: false
        timeout_ms: 30000
        evidence_requirements: [address]
        schema: &parcel
          type: object
          required: [kilos]
          properties: {kilos: {type: number, exclusiveMinimum: 0}}
        output_schema: {type: object, required: [price], properties: {price: {type: number}}}

  - intent: book
    description: Have a parcel collected.
    colonies:
      - name: courier
        endpoint: http://127.0.0.1:8001/execute
        token_env: COURIER_TOKEN
        side_effects: true
        timeout_ms: 30000
        schema: *parcel
        output_schema: {type: object, required: [parcel], properties: {parcel: {type: integer}}}
