# colony run examples/plan/restock.yaml --item coffee --bags 20
description: Check the stock of an item, order more, and tell the staff.
input:
  type: object
  required: [item, bags]
  properties:
    item: {type: string, description: What to restock.}
    bags: {type: integer, minimum: 1, description: How many bags to order.}
persistent: You run the store room of a cafe. Be brief, and state only what you were told.
prompt: We are restocking {{ item }}.
tools:
  - shop.py:check_stock
  - shop.py:place_order
plan:
  - name: stock
    goal: Use check_stock to find how many bags of {{ item }} are in stock.
  - name: order
    goal: Use place_order to order {{ bags }} bags of {{ item }}.
  - name: note
    goal: Write the staff a plain English sentence on what is in stock and what was ordered.
    depends_on: [stock, order]
budget: {steps: 12, tokens: 20000, time: 10m}
