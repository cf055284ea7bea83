description: Order more of an item, and tell the staff.
input:
  type: object
  required: [item]
  properties:
    item: {type: string, description: What to restock.}
prompt: We are restocking {{ item }}.
tools: [place_order]
plan:
  - {name: count, goal: "Say how much {{ item }} is left."}
  - {name: order, goal: Use place_order to order more., depends_on: [count]}
  - {name: note, goal: Write the staff a note., depends_on: [order]}
