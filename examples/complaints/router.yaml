# `refund` is not listed, so only its own colony can call it.
intent_mapping:
  - intent: double_charge
    examples:
      - I was charged twice for my order.
      - You took the money for one order two times. Please refund one.
      - There is a duplicate payment for this order on my card.
      - My statement shows two charges for the same purchase.
      - I was billed double for order ORD-7310.
      - Please refund me.
      - 我的订单被扣了两次款。
      - 同一个订单重复扣费，请退款。
      - 订单 ORD-7310 付了两遍钱，多扣的请退给我。
      - 请退款。
    colonies:
      - name: support

  - intent: question
    examples:
      - How long does shipping take?
      - When will my refund arrive?
      - Can I send an item back?
      - What is your returns policy?
      - Do you offer gift wrapping?
      - Has order ORD-7310 been sent yet?
      - Can I change or cancel order ORD-7310?
      - The item in order ORD-7310 is damaged.
      - 订单 ORD-7310 发货了吗？
      - 发货要几天？
      - 退款什么时候到账？
      - 可以退货吗？
    colonies:
      - name: support

  - intent: arbitrate
    colonies:
      - name: arbitration
        evidence_requirements: [claim]
        timeout_ms: 30000
