intent_mapping:
  - intent: can_order
    colonies:
      - name: sales

  - intent: stock
    colonies:
      - name: warehouse # a whole project, with its own router, colonies and ledger
        endpoint: http://127.0.0.1:8001/v1/execute
        token_env: WAREHOUSE_TOKEN
        side_effects: false
        timeout_ms: 30000
        output_schema: {type: integer, minimum: 0}
